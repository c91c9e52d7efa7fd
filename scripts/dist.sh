#!/bin/sh
# Builds the archive for one system, and the checksums of all archives beside it.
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
	"$go" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$@" >"$work/modules"
	sort -u "$work/modules" | while read -r module dir; do
		[ -n "$module" ] || continue
		mkdir -p "$stage/licenses/$module"
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
			-exec cp -f {} "$stage/licenses/$module" \;
	done
}
build bin ./cmd/mpoolctl
if [ "$system" = linux ]; then
	build plugins ./cmd/mpool-plugin-memfd ./cmd/mpool-plugin-file
fi
cp -R LICENSE README.md docs "$stage"
chmod -R u+w,go-w "$stage"

tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$work/$name.tar.gz" "$name"
mv "$work/$name.tar.gz" "$DIST"
(cd "$DIST" && sha256sum mcapool-*.tar.gz >SHA256SUMS)
echo "$DIST/$name.tar.gz"
