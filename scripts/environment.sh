# Sourced by demo.sh and test.sh: makes .venv if it is absent, and puts it on the PATH.
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
PATH="$PWD/.venv/bin:$PATH"

# torch comes first, and pinned, so that a CPU build which is there already is kept.
install() {
    echo "Installing into .venv ..." >&2
    python -m pip install --quiet --disable-pip-version-check torch==2.13.0
    python -m pip install --quiet --disable-pip-version-check --editable "$1"
}
