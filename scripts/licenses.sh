#!/bin/sh
# licenses.sh DIR PACKAGE... copies the licences of Go, and of the modules that the packages link in.
set -eu
go=${GO:-go}
into=$1
shift
modules=$("$go" list -tags mcapool_library -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$@")
printf '%s\n' "go $("$go" env GOROOT)" "$modules" | sort -u | while read -r module dir; do
	[ -n "$module" ] || continue
	mkdir -p "$into/$module"
	find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
		-exec cp -f {} "$into/$module" \;
done
