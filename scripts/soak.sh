#!/usr/bin/env bash
# Runs the soak on this machine and then in the guest.
#
#   soak.sh DURATION [SEED]   DURATION, such as 20m, is for both together
#
# Where no guest can be had its scenarios are skipped, which is a failure only under CI=true.
set -euo pipefail
cd "$(dirname "$0")/.."
go=${GO:-go}
flags=(-test.v -soak "${1:?usage: soak.sh DURATION [SEED]}" -seed "${2:-0}")

# Not under TMPDIR, which may lie where the guest mounts something of its own.
binary=$(mktemp /var/tmp/mcapool-soak.XXXXXX)
trap 'rm -f "$binary"' EXIT
"$go" test -c -o "$binary" ./tests/soak

status=0
(cd tests/soak && "$binary" -test.run '^TestMixedPeers' "${flags[@]}") || status=1
"$binary" -test.run '^Test(Soak|TheInventory)' "${flags[@]}" || status=1
if [[ $("$go" env CGO_ENABLED) == 1 ]] && scripts/rxe-vm --prepare; then
	# The soak has a limit of its own for each call, so the guest needs none.
	RXE_VM_TIMEOUT=0 scripts/rxe-vm env MCAPOOL_GUEST=1 "$binary" -test.run '^TestGuest' "${flags[@]}" || status=1
else
	echo "Skipped the guest's scenarios, which need cgo and a guest."
	[[ ${CI:-} != true ]] || status=1
fi
exit "$status"
