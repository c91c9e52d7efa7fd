#!/bin/sh
# Looks after the packages in debian-packages.txt.
#
#   packages.sh install [NAME...]   installs the missing ones, as root or by passwordless sudo
#   packages.sh report [NAME...]    says which are missing and how to get them
#
# Names limit it to those packages. A missing package is a failure only under CI=true.
set -eu

list=$(dirname "$0")/debian-packages.txt

# missing prints the list's lines for the packages that are not installed.
missing() {
	grep -Ev '^[[:space:]]*(#|$)' "$list" | while read -r name purpose; do
		case " ${only:-$name} " in *" $name "*) ;; *) continue ;; esac
		dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null | grep -qx installed ||
			echo "$name $purpose"
	done
}

missing_names() {
	missing | cut -d ' ' -f 1 | xargs
}

install() {
	names=$(missing_names)
	[ -n "$names" ] || return 0
	if [ "$(id -u)" = 0 ]; then
		sudo=
	elif sudo -n true 2>/dev/null; then
		sudo="sudo -n"
	else
		echo "Not installing packages: that takes root or passwordless sudo."
		return 0
	fi
	echo "Installing $names"
	# One unreachable source fails the update, though the others may have all we need.
	$sudo apt-get update -qq || true
	# shellcheck disable=SC2086 # one word per package
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends $names ||
		echo "apt-get could not install them."
}

report() {
	names=$(missing_names)
	[ -n "$names" ] || return 0
	echo "These packages are missing, so what needs them is skipped:"
	missing | sed 's/^\([^ ]*\) /  \1, for /'
	echo "To get them: sudo apt-get install $names"
	[ "${CI:-}" != true ]
}

case ${1:-} in
install | report) ;;
*)
	echo "usage: $0 install|report [NAME...]" >&2
	exit 2
	;;
esac
mode=$1
shift
only=$*

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
	echo "This system has no apt. Tests that need its equivalents of the packages in"
	echo "$list are skipped unless you install them."
	exit 0
fi
[ "$mode" = report ] || install
report
