"""Tells the user's own source files from those of Python, its libraries and the probe."""

from __future__ import annotations

import os
import sysconfig

PROBE = os.path.dirname(os.path.abspath(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE_FOLDERS = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))


def library_folders() -> list[str]:
    return [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


def is_users(path: str) -> bool:
    if path.startswith(("<", PROBE, _STANDARD_LIBRARY)):
        return False
    return not any(folder in path for folder in _PACKAGE_FOLDERS)


def shown(path: str) -> str:
    """Shorten a path to what follows site-packages or the working folder."""
    return path.rpartition(f"site-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)
