# Sourced by demo.sh and test.sh: makes .venv if it is absent, and puts it on the PATH.
cd "$(dirname "$0")/.." || exit
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
PATH="$PWD/.venv/bin:$PATH"

# A torch that is there already, such as a CPU build, is kept. Otherwise the tested one is taken.
install() {
    echo "Installing into .venv ..." >&2
    python -c 'import importlib.util as u; exit(not u.find_spec("torch"))' ||
        python -m pip install --quiet --disable-pip-version-check torch==2.13.0
    python -m pip install --quiet --disable-pip-version-check --editable "$1"
    # pip does not compile an editable install, and Python may be told not to either.
    python -m compileall -q checkpoint_doctor
}
