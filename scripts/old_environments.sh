#!/bin/sh
# Tries ckpt-doctor with old releases of Python, torch and transformers. Not part of CI.
# Needs micromamba, and a Python on PATH that has ckpt-doctor[test].
# Usage: old_environments.sh FOLDER, which keeps the environments (about 4 GB) for the next run.
set -eu
mkdir -p "${1:?Name a folder for the environments.}"
home=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
unset PYTHONPATH

create() {
    folder=$home/$1
    shift
    [ -d "$folder" ] || micromamba create --yes --quiet --prefix "$folder" -c conda-forge pip "$@"
    "$folder/bin/python" -m pip install --quiet 'transformers==4.41.*' 'numpy<2'
}

echo "Beside Python 3.9 and torch 1.13, through --python and run:"
create py39 python=3.9 pytorch-cpu=1.13 'numpy<2'
OLD_PYTHON=$home/py39/bin/python python3 -m pytest -q tests/model/old_environment.py

echo "Installed into an environment with torch 2.1, numpy 1.26 and transformers 4.41:"
create torch21 python=3.11 pytorch-cpu=2.1 numpy=1.26
python=$home/torch21/bin/python
versions() { "$python" -m pip list --format freeze | grep -E '^(torch|numpy|transformers)=='; }
before=$(versions)
"$python" -m pip install --quiet '.[hf]' pytest hypothesis
[ "$(versions)" = "$before" ] || { echo "The install replaced one of: $before" >&2; exit 1; }
OLD_PYTHON=$python "$python" -m pytest -q tests/model/old_environment.py
