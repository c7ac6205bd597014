"""Python runs this as it starts, because `run` puts the folder on PYTHONPATH.

Any Python may start under the watched command, so the syntax here is the plainest.
"""

import importlib
import os
import sys

_HERE = os.path.dirname(os.path.realpath(__file__))


def _start_watching() -> None:
    import importlib.util

    name, probe = "_ckpt_doctor_probe", os.path.dirname(os.path.dirname(_HERE))
    spec = importlib.util.spec_from_file_location(name, os.path.join(probe, "__init__.py"))
    if spec is not None and name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        importlib.import_module(name + ".hooks.install").start_from_environment()


def _run_the_one_that_this_hides() -> None:
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _HERE]
try:  # noqa: SIM105
    _start_watching()
except Exception:
    pass
_run_the_one_that_this_hides()
