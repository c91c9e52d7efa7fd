#!/bin/sh
# ruff.sh VERSION DIR
#
# Lints the repository's Python. Debian does not package ruff, so micromamba installs
# it in DIR. Without micromamba, any ruff on PATH will do, and without that the
# check is skipped: a failure only under CI=true.
set -eu
cd "$(dirname "$0")/.."

version=$1 dir=$2

if [ ! -x "$dir/bin/ruff" ] && command -v micromamba >/dev/null; then
	echo "Installing ruff $version in $dir; this happens once."
	micromamba create -q -y -p "$dir" --override-channels -c conda-forge "ruff=$version" ||
		echo "micromamba could not install it."
fi
PATH=$dir/bin:$PATH
if ! command -v ruff >/dev/null; then
	echo "Skipped linting the Python: install micromamba or ruff."
	[ "${CI:-}" != true ]
	exit
fi
ruff check --no-cache
