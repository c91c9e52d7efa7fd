// Package bench measures the pools beside what a program would use instead.
// `make bench` runs it, and docs/performance.md has the method and the results.
//
// Only ratios from one run mean anything. Sub-benchmarks are named key=value, so
// that benchstat can compare them:
//
//	go test -run '^$' -bench AllocFree -count 10 | tee /tmp/bench.txt
//	benchstat -col /pool /tmp/bench.txt
//
// Peers in C and C++ are programs in peers/, which a benchmark builds and runs.
package bench
