"""Finds the Python that builds the model: the one that `--python` names, or one that has torch."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

from checkpoint_doctor.core.errors import DoctorError

_OLDEST = (3, 9)
# Where an environment keeps it: on POSIX, in a Windows venv, and in conda's on Windows.
_INSIDE = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
# The inner one first: a virtual environment may be active within conda's.
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_ASK_VERSION = "import sys; print('Python %d.%d' % sys.version_info[:2])"
_ANSWER_SECONDS = 60
_NEXT_STEP = "Give --python an interpreter, such as .venv/bin/python, or an environment's folder."


def interpreter_for(named: str | None) -> str:
    found = _named(named) if named is not None else _by_default()
    # Links are not followed, since a virtual environment's Python is a link to another.
    path = os.path.abspath(found)
    if path != sys.executable:
        _require_recent(path)
    return path


def _named(text: str) -> str:
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        found, problem = _inside(path), "the folder holds no Python"
    else:
        found = path if os.path.isfile(path) else shutil.which(path)
        problem = "there is no such file, folder or command"
    if found is None:
        raise DoctorError(f"--python {text}: {problem}. {_NEXT_STEP}")
    return found


def _has_torch() -> bool:
    return bool(sys.modules.get("torch") or find_spec("torch"))


def _by_default() -> str:
    if _has_torch():
        return sys.executable
    active = [_inside(folder) for name in _ACTIVE if (folder := os.environ.get(name))]
    return next(filter(None, (*active, shutil.which("python3"))), sys.executable)


def _inside(folder: str) -> str | None:
    paths = (os.path.join(folder, name) for name in _INSIDE)
    return next(filter(os.path.isfile, paths), None)


@cache
def _require_recent(path: str) -> None:
    """The probe could not say so itself, since an older Python cannot parse it."""
    try:
        answer = subprocess.run(
            [path, "-S", "-c", _ASK_VERSION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_SECONDS,
            check=False,
        ).stdout
    except OSError as error:
        raise DoctorError(f"{path} cannot be run: {error.strerror}. {_NEXT_STEP}") from error
    except subprocess.TimeoutExpired:
        answer = b""
    version = re.search(rb"^Python (\d+)\.(\d+)\s*$", answer, re.MULTILINE)
    if version is None:
        raise DoctorError(f"{path} does not answer as a Python does. {_NEXT_STEP}")
    major, minor = map(int, version.groups())
    if (major, minor) < _OLDEST:
        raise DoctorError(
            f"{path} is Python {major}.{minor}, and building a model needs 3.9 or later. Name "
            "another environment with --python."
        )
