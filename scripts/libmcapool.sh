#!/bin/sh
# libmcapool.sh FILE builds the C library. It needs Go and a C compiler.
set -eu
[ $# = 1 ] || { echo "usage: $0 FILE" >&2; exit 2; }
case $1 in /*) file=$1 ;; *) file=$PWD/$1 ;; esac
cd "$(dirname "$0")/.."

work=$(mktemp -d) # for the header that cgo writes, which is not ours
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cp cmd/libmcapool/exports.map "$work" # the linker runs elsewhere, and the checkout's path may have spaces
CGO_ENABLED=1 "${GO:-go}" build -tags mcapool_library -buildmode=c-shared -buildvcs=false -trimpath -o "$work/libmcapool.so" \
	-ldflags "-w -extldflags=-Wl,-soname,libmcapool.so.1,--version-script=$work/exports.map" ./cmd/libmcapool
mv -f "$work/libmcapool.so" "$file"
