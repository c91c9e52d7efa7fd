#!/usr/bin/env bash
# Runs the tests named TestGuest... in one boot of rxe-vm.
#
#   guest.sh [PACKAGE_DIR...]   by default, every package that has such tests
#
# They are compiled here, since the guest's processor is emulated. Where no guest
# can be had they are skipped, which is a failure only under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."
go=${GO:-go}

# add_device NAME [ADDRESS] adds a Soft-RoCE device, whose port is down if it has no address.
add_device() {
	ip link add "net-$1" type dummy
	if (($# > 1)); then
		ip address add "$2" dev "net-$1"
		ip link set "net-$1" up
	fi
	rdma link add "$1" type rxe netdev "net-$1"
}

# in_guest BINARIES PACKAGE_DIR...
in_guest() {
	local binaries=$1 status=0 package binary flags start
	shift
	add_device rxe1 198.51.100.1/24
	add_device down0
	chmod 666 /dev/infiniband/*
	export MCAPOOL_GUEST=1
	for package; do
		for binary in "$binaries/$package"/*.test; do
			flags=(-test.run '^TestGuest' -test.timeout 10m)
			[[ $binary != */race.test ]] || flags+=(-test.short)
			start=$SECONDS
			(cd "$package" && "$binary" "${flags[@]}") || status=1
			echo "  $package ($(basename "$binary" .test)) took $((SECONDS - start)) s"
		done
	done
	exit "$status"
}

if [[ ${1:-} == --in-guest ]]; then
	shift
	# The mount exists only in rxe-vm, so no real machine gets the devices.
	[[ -f /run/job/boot ]] || { echo "guest.sh: --in-guest is only for rxe-vm" >&2; exit 2; }
	in_guest "$@"
fi

if ! scripts/rxe-vm --prepare; then
	echo "Skipped the guest's tests: no guest can be had here, for the reason above."
	[[ ${CI:-} != true ]]
	exit
fi

packages=("$@")
(($#)) || mapfile -t packages < <(grep -rl --include='*_test.go' '^func TestGuest' . | sed 's|^\./||; s|/[^/]*$||' | sort -u)

# Not under TMPDIR, which may lie where the guest mounts something of its own.
binaries=$(mktemp -d /var/tmp/mcapool-guest.XXXXXX)
trap 'rm -rf "$binaries"' EXIT
chmod 755 "$binaries"
for package in "${packages[@]}"; do
	"$go" test -c -o "$binaries/$package/plain.test" "./$package"
	[[ $package != tests/rdma || ${RACE:-} != ./... ]] || "$go" test -c -race -o "$binaries/$package/race.test" "./$package"
done
RXE_VM_TIMEOUT=${RXE_VM_TIMEOUT:-1800} scripts/rxe-vm scripts/guest.sh --in-guest "$binaries" "${packages[@]}"
