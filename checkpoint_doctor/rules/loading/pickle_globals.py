"""Sorts the classes and functions that a pickle names."""

import os
import sys

from checkpoint_doctor.core.keys import matches
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.rules.interface import Subject

# These only raise the severity to an error. Every foreign global is reported.
_ACTING_MODULES = (
    "os posix nt subprocess commands pty sys shutil socket runpy importlib ctypes code codeop pdb "
    "bdb timeit webbrowser pip urllib requests http httplib multiprocessing marshal pickle _pickle"
)
_ACTING = (
    *(f"{module}.*" for module in _ACTING_MODULES.split()),
    *(f"builtins.{name}" for name in ("eval", "exec", "execfile", "compile", "open", "__import__")),
    "torch.load",
    "torch.serialization.load",
    "torch.storage._load_from_bytes",
    "torch.hub.*",
    "*.os.system",
)


def foreign_globals(subject: Subject) -> list[str]:
    """Return the globals that the format's loader would not accept by default."""
    checkpoint, expected = subject.checkpoint, subject.format.own_globals
    expected += tuple(checkpoint.piece.own_globals) if checkpoint.piece else ()
    used = checkpoint.pickle.globals if checkpoint.pickle else ()
    return [path for path in used if path not in DEFAULT_GLOBALS and not matches(expected, path)]


def acts_on_the_system(path: str) -> bool:
    return matches(_ACTING, path)


def why_unavailable(path: str) -> str | None:
    """Say why even an unsafe load cannot make a class here."""
    if path.startswith("pathlib._local.") and sys.version_info < (3, 13):
        return "is not in Python before 3.13"
    if path.startswith("pathlib.") and path.endswith(".WindowsPath") and os.name != "nt":
        return 'cannot be made outside Windows ("cannot instantiate")'
    if path.startswith("pathlib.") and path.endswith(".PosixPath") and os.name == "nt":
        return 'cannot be made on Windows ("cannot instantiate")'
    return None
