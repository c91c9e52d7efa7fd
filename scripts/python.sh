#!/bin/sh
# python.sh [PYTEST-ARGUMENT...]
#
# Checks the Python package's annotations and runs its tests, with the C library that MCAPOOL_LIBRARY
# names or else with a new one. What is missing is skipped: a failure only under CI=true.
set -eu
cd "$(dirname "$0")/../python"

have() {
	command -v "$1" >/dev/null && return
	echo "Skipping what needs $1: install the Debian package $2."
	[ "${CI:-}" != true ] || exit 1
	return 1
}

work=$(mktemp -d)
checker=
trap 'wait; rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

if have mypy mypy; then
	mypy --cache-dir /dev/null &
	checker=$!
fi
if have pytest python3-pytest && have gcc gcc; then
	if [ -z "${MCAPOOL_LIBRARY:-}" ]; then
		export MCAPOOL_LIBRARY="$work/libmcapool.so"
		../scripts/libmcapool.sh "$MCAPOOL_LIBRARY"
	fi
	pytest -q --basetemp "$work/tests" tests "$@"
fi
[ -z "$checker" ] || wait "$checker"
