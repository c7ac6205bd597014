#!/bin/sh
# Runs the commands on files in a Windows Python, under wine. Not part of CI.
# Needs wine, micromamba and pip. The folder named keeps the environment for the next run.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:?Name a folder for the Windows environment}"
cd "$1"
[ -d py ] || micromamba create -y -q -p "$PWD/py" --platform win-64 -c conda-forge python=3.11
# numpy 2 does not load under wine 8.
[ -d lib ] || python3 -m pip install -q --platform win_amd64 --python-version 3.11 \
    --only-binary=:all: --target lib numpy==1.26.4 ml_dtypes==0.5.1 colorama fsspec \
    -r "$root/requirements-slim.txt"
export WINEPREFIX="$PWD/prefix" WINEDEBUG=-all WINEPATH="Z:$PWD/py;Z:$PWD/py/Library/bin"
export PYTHONPATH="Z:$root;Z:$PWD/lib" PYTHONDONTWRITEBYTECODE=1
# wine gives Python usable streams only if they are pipes.
{ echo | wine py/python.exe "Z:$root/scripts/on_windows.py" 2>&1 || echo FAILED; } | tee log
! grep -q FAILED log
