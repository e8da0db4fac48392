#!/bin/sh
# Make replay/.venv: Python 3.9 with the pinned libraries. Does nothing when it is up to date.
set -eu
cd "$(dirname "$0")/.."
venv="$PWD/replay/.venv"
pins=replay/requirements.txt
cmp -s "$pins" "$venv/installed.txt" && exit 0

if [ -n "${PYTHON39:-}" ]; then
    "$PYTHON39" -c 'import sys; sys.version_info[:2] == (3, 9) or sys.exit("PYTHON39 is not 3.9.")'
    "$PYTHON39" -m venv --clear "$venv"
elif conda="$(command -v micromamba || command -v conda)"; then
    rm -rf "$venv"
    "$conda" create --yes --quiet --prefix "$venv" --override-channels -c conda-forge \
        python=3.9 pip
else
    echo "The replay needs micromamba, conda, or: make replay PYTHON39=python3.9" >&2
    exit 1
fi
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -r "$pins"
cp "$pins" "$venv/installed.txt"
