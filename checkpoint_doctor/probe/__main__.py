"""Starts the worker: `python path/to/probe/__main__.py SCRATCH_FOLDER [--offline]`."""

import os
import sys


def main() -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    # Python puts a script's folder on the path, where our modules would shadow the user's.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    import importlib.util

    name = "_ckpt_doctor_probe"
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{name}.serve").serve(sys.argv[1], "--offline" in sys.argv[2:])


if __name__ == "__main__":
    main()
