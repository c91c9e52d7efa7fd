#!/bin/sh
# openmpi5.sh DIR
#
# Has micromamba install Open MPI 5 in DIR, unless it is there. Debian 12 has only
# Open MPI 4. Failing that, the tests skip what needs it: a failure only under CI=true.
set -eu

dir=$1
[ ! -x "$dir/bin/ompi_info" ] || exit 0
if command -v micromamba >/dev/null; then
	echo "Installing Open MPI 5 in $dir; this happens once."
	micromamba create -q -y -p "$dir" --override-channels -c conda-forge openmpi=5.0 && exit 0
fi
echo "Skipping what needs Open MPI 5: it is not in $dir."
echo "To run it, install micromamba, or set MCAPOOL_OPENMPI5 to the prefix of an installation."
