#!/bin/sh
# Builds the archive and the wheel for one system, and the checksums of all those beside them.
# See docs/installation.md.
set -eu
umask 022 # a host refuses a plugin that others may write
cd "$(dirname "$0")/.."

go=${GO:-go}
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
case $version in *[!A-Za-z0-9.+_-]*)
	echo "dist: the version '$version' cannot be part of a file's name: set VERSION to one such as v1.2.3" >&2
	exit 1
esac
system=$("$go" env GOOS)
name=mcapool-$version-$system-$("$go" env GOARCH)
mkdir -p "${DIST:=dist}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
stage=$work/$name

# build DIR PACKAGE... also copies the licences of the modules that are linked in.
build() {
	into=$1
	shift
	"$go" build -trimpath -ldflags "-X main.release=$version" -o "$stage/$into/" "$@"
	scripts/licenses.sh "$stage/licenses" "$@"
}
build bin ./cmd/mpoolctl
if [ "$system" = linux ]; then
	build plugins ./cmd/mpool-plugin-memfd ./cmd/mpool-plugin-file
fi
if [ "$system" = linux ] && [ "$("$go" env CGO_ENABLED)" = 1 ]; then
	mkdir -p "$stage/include" "$stage/lib/pkgconfig"
	scripts/libmcapool.sh "$stage/lib/libmcapool.so.1"
	scripts/licenses.sh "$stage/licenses" ./cmd/libmcapool
	ln -s libmcapool.so.1 "$stage/lib/libmcapool.so"
	cp cmd/libmcapool/mcapool.h "$stage/include"
	sed "s/@VERSION@/${version#v}/" cmd/libmcapool/mcapool.pc.in >"$stage/lib/pkgconfig/mcapool.pc"
	if command -v python3 >/dev/null; then
		VERSION=$version python3 scripts/wheel_backend.py "$DIST" "$stage/lib/libmcapool.so.1"
	else
		echo "dist: left the wheel out, since it needs python3" >&2
	fi
elif [ "$system" = linux ]; then
	echo "dist: left the C library and the wheel out, since they need cgo" >&2
fi
cp -R LICENSE README.md docs "$stage"
chmod -R u+w,go-w "$stage"

tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/$name.tar.gz" "$name"
mv "$work/$name.tar.gz" "$DIST"
(cd "$DIST" && find . -maxdepth 1 \( -name 'mcapool-*.tar.gz' -o -name 'mcapool-*.whl' \) | cut -c3- | sort | xargs sha256sum >SHA256SUMS)
echo "$DIST/$name.tar.gz"
