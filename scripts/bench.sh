#!/bin/sh
# Runs every benchmark, compares the results, and rewrites the generated parts of
# docs/performance.md. `make bench` calls it from the repository's root.
#
#   bench.sh ROUNDS BENCHSTAT
#
# A round runs each case once, so that a pool and its peer are measured seconds apart.
set -eu

rounds=${1:-} benchstat=${2:-benchstat} go=${GO:-go}
case $rounds in
'' | 0* | *[!0-9]*)
	echo "ROUNDS is '$rounds': give a positive number, as in make bench ROUNDS=6" >&2
	exit 2
	;;
esac

results=$PWD/bench.out
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

for module in bench arrow; do
	"$go" test -C "tests/$module" -c -o "$work/$module.test"
done

cat >"$results" <<END
cores: $(nproc)
memory: $(awk '/^MemTotal/ { printf "%.0f GiB", $2 / 1048576 }' /proc/meminfo)
kernel: $(uname -s) $(uname -r | cut -d . -f 1,2)
go: $("$go" env GOVERSION)
rounds: $rounds
END

# measure MODULE FLAG...
measure() {
	module=$1
	shift
	(cd "tests/$module" && "$work/$module.test" -test.run '^$' -test.benchtime 100ms "$@") >>"$results" || {
		tail -n 30 "$results" >&2
		grep -A 10 -e '--- FAIL' "$results" >&2
		exit 1
	}
}

slow='Deliver|Recover'
slowest='Body|Footprint|Scale|Latency|Stall|Application|Waiting'
for round in $(seq "$rounds"); do
	echo "Round $round of $rounds"
	skip=
	[ $((round % 2)) = 1 ] || skip="$skip|$slow"
	[ $((round % 3)) = 1 ] || skip="$skip|$slowest"
	measure bench -peers "$work" -test.bench . -test.skip "^Benchmark(${skip#|})\$"
	measure arrow -test.bench .
done

# compare BENCHMARK COLUMNS: the first column is the base of the ratios.
compare() {
	"$benchstat" -table '' -filter ".name:$1 .unit:ns/op" -col "$2" "$results"
	echo
}
compare AllocFree '/pool@(syncpool floor anon sm plugin)'
compare AllocFree '/pool@(mcache anon sm)'
compare AllocFree '/pool@(malloc anon sm)'
compare AllocFree '/pool@(mpi anon sm)'
compare AllocFreeSlice '/by@(buffer slice lookup)'
compare Churn '/pool@(mimalloc jemalloc syncpool mcache anon sm plugin)'
compare Handoff '/pool@(syncpool mimalloc anon sm)'
compare Shared /pool
compare RoundTrip /pool
compare Exchange /by
compare Stream /by
compare Store /pool
compare Budget /in
compare FromC /pool
compare Python /by
compare RegisterHit /cache
compare Deliver /by
compare AllocateFree /allocator

"$go" run -C tests/bench ./report "$results" "$PWD/docs"
echo "Rewrote docs/performance.md and docs/performance.svg from $results."
