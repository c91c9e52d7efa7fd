#!/bin/sh
# Compares each public package with its baseline in tests/api, using apidiff.
#
#   api.sh check APIDIFF    fails on any difference, so that an addition is a decision
#   api.sh record APIDIFF   takes additions into the baseline, and refuses a break
set -eu

case $#:${1:-} in
2:check | 2:record) ;;
*)
	echo "usage: $0 check|record APIDIFF" >&2
	exit 2
	;;
esac
mode=$1 apidiff=$2
go=${GO:-go}
cd "$(dirname "$0")/.."
export GOOS=linux

module=$("$go" list -m)
packages=$("$go" list ./... | grep -Ev "^$module/(cmd|docs|tests)/|/internal(/|\$)")
baseline() { echo "tests/api/$(echo "${1#"$module"/}" | tr / .).export"; }

added='' broken=''
known=$(for package in $packages; do baseline "$package"; done)
for file in tests/api/*.export; do
	if [ -e "$file" ] && ! echo "$known" | grep -Fqx "$file"; then
		echo "The package of $file is gone."
		broken=yes
	fi
done
for package in $packages; do
	# apidiff succeeds whatever it finds.
	changes="A new package."
	[ ! -e "$(baseline "$package")" ] || changes=$("$apidiff" "$(baseline "$package")" "$package")
	[ -n "$changes" ] || continue
	printf '%s\n%s\n' "$package" "$changes"
	case $changes in
	*"Incompatible changes"*) broken=yes ;;
	*) added="$added $package" ;;
	esac
done

if [ -n "$broken" ]; then
	echo "That breaks programs written for a release. Keep what was there, and add beside it." >&2
	exit 1
elif [ "$mode" = record ]; then
	# A baseline holds no path of the machine that wrote it.
	for package in $added; do GOFLAGS="${GOFLAGS:-} -trimpath" "$apidiff" -w "$(baseline "$package")" "$package"; done
elif [ -n "$added" ]; then
	echo "What is exported is kept for good. If that is meant, run make api-baseline." >&2
	exit 1
fi
