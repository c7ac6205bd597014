"""Fuzzes the parsers with atheris: python -m fuzz.run FOLDER [libFuzzer's options]."""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["checkpoint_doctor"]):
    import checkpoint_doctor.api.fix
    import checkpoint_doctor.api.inspect  # noqa: F401
    from fuzz.exercise import exercise

if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    if not corpus.exists():
        # In a process of its own, to keep torch out of this one.
        make = "import sys, pathlib, fuzz.seeds as s; s.make_seeds(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-c", make, corpus], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        atheris.Setup(sys.argv, lambda data: exercise(data, Path(scratch)))
        atheris.Fuzz()
