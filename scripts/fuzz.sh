#!/bin/sh
# fuzz.sh TIME [PATTERN [WORKERS]]
#
# Runs each Fuzz target for TIME, such as 20s or 3m, one after another. PATTERN is
# an extended regular expression for their names. WORKERS is one for each core by
# default. Go saves a failing input in its package's testdata/fuzz: commit it with
# the fix, and the ordinary tests run it from then on.
set -eu

if [ $# -lt 1 ] || [ $# -gt 3 ]; then
	echo "usage: $0 TIME [PATTERN [WORKERS]]" >&2
	exit 2
fi
time=$1 pattern=${2:-.} workers=${3:-}
go=${GO:-go}
cd "$(dirname "$0")/.."

# go list leaves out the files of other systems, and compiles nothing.
# shellcheck disable=SC2016 # the variable is the template's
files=$("$go" list -tags mcapool_library -f '{{$dir := .Dir}}{{range .TestGoFiles}}{{$dir}}/{{println .}}{{end}}{{range .XTestGoFiles}}{{$dir}}/{{println .}}{{end}}' ./...)
targets=$(printf '%s\n' "$files" | while IFS= read -r file; do
	[ -n "$file" ] || continue
	dir=${file%/*}
	sed -n 's/^func \(Fuzz[[:alnum:]_]*\)(.*testing\.F).*/\1/p' "$file" | grep -E -e "$pattern" | while read -r name; do
		printf '%s .%s\n' "$name" "${dir#"$PWD"}"
	done
done)
if [ -z "$targets" ]; then
	echo "No Fuzz target matches $pattern." >&2
	exit 2
fi

trap 'exit 130' INT
failed=
while read -r name package; do
	echo "=== $name in $package"
	# By default, shrinking one new input may take a minute of the run.
	"$go" test -tags mcapool_library -run '^$' -fuzz "^$name\$" -fuzztime "$time" -fuzzminimizetime 100x ${workers:+-parallel "$workers"} "$package" </dev/null ||
		failed="$failed $name"
done <<END
$targets
END
if [ -n "$failed" ]; then
	echo "Failed:$failed" >&2
	exit 1
fi
