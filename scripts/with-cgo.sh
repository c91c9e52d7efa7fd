#!/bin/sh
# with-cgo.sh WHAT COMMAND...
#
# Runs COMMAND if cgo works here. Otherwise it says that WHAT was skipped, which
# is a failure only under CI=true.
set -eu

what=$1
shift

# Building the package proves the compiler and the C library's headers at once.
if [ "$("${GO:-go}" env CGO_ENABLED)" = 1 ] && "${GO:-go}" build runtime/cgo 2>/dev/null; then
	echo "$*"
	exec "$@"
fi
echo "Skipped $what: cgo does not work here."
echo "It needs CGO_ENABLED=1 and a C compiler: sudo apt-get install gcc libc6-dev"
[ "${CI:-}" != true ]
