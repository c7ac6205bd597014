"""Tells the user's own source files from those of Python, its libraries and the probe."""

from __future__ import annotations

import os
import sysconfig

PROBE = os.path.dirname(os.path.abspath(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE_FOLDERS = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))
_MARKS_OF_A_REPOSITORY = (".git", "pyproject.toml", "setup.py")
_MOST_LEVELS = 6


def library_folders() -> list[str]:
    return [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


def is_users(path: str) -> bool:
    if path.startswith(("<", PROBE, _STANDARD_LIBRARY)):
        return False
    return not any(folder in path for folder in _PACKAGE_FOLDERS)


def shown(path: str) -> str:
    """Shorten a path to what follows site-packages or the working folder."""
    return path.rpartition(f"site-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)


def is_repository(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _MARKS_OF_A_REPOSITORY)


def folders_up_to_repository(folder: str) -> list[str]:
    """Return a folder and a few above it. If one is a repository's top, that is the last."""
    folders = [folder]
    while len(folders) < _MOST_LEVELS and not is_repository(folders[-1]):
        folders.append(os.path.dirname(folders[-1]))
    return folders
