#!/bin/sh
# Installs ckpt-doctor with what its tests need, and runs them. Arguments go to pytest.
set -eu
. "$(dirname "$0")/environment.sh"
install '.[test]'
python -m pytest --numprocesses auto --maxprocesses 4 "$@"
