#!/bin/sh
# with-pyarrow.sh DIR COMMAND...
#
# Runs COMMAND with PYTHON naming a Python that has pyarrow, which Debian does not
# package. If there is none, micromamba installs one in DIR. Failing that COMMAND
# still runs, and skips what needs pyarrow: a failure only under CI=true.
set -eu

dir=$1
shift

find_python() {
	for python in "${PYTHON:-}" "$dir/bin/python" python3; do
		if "$python" -c 'import pyarrow' 2>/dev/null; then
			export PYTHON="$python"
			return 0
		fi
	done
	return 1
}

install() {
	command -v micromamba >/dev/null || return 1
	echo "Installing pyarrow in $dir; this happens once."
	micromamba create -q -y -p "$dir" --override-channels -c conda-forge pyarrow-core=24
}

if ! find_python && ! { install && find_python; }; then
	echo "Skipping what needs pyarrow: no Python here has pyarrow."
	echo "To run it, install micromamba, or set PYTHON to a Python that has pyarrow."
fi
echo "$*"
exec "$@"
