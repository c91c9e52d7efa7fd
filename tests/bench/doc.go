// Package bench measures the pools beside what a Go program would use instead.
//
// Only ratios from one run mean anything. Sub-benchmarks are named key=value,
// and sync.Pool comes first, so that benchstat makes it the base:
//
//	go test -run '^$' -bench . -count 10 | tee /tmp/bench.txt
//	benchstat -col /pool /tmp/bench.txt
//
// An operation allocates, writes the first and the last byte, and frees. With
// two goroutines each does b.N operations, so a pool that scales perfectly
// shows the same ns/op as with one.
//
// BenchmarkRegisterHit has UCX's registration cache for its base, under the key
// /cache. Such peers are programs in peers/, which a benchmark builds and runs.
//
// BenchmarkDeliver has gRPC bytes for its base, under the key /by.
package bench
