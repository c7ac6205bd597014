"""Sets up the guard, for the rest of the process's life."""

from __future__ import annotations

import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, update_wrapper
from importlib.machinery import SourceFileLoader
from typing import Any

from ..places import is_users, library_folders
from .commands import guard_commands
from .file_calls import READERS, REPLACEMENTS
from .landlock import confine
from .native import NativeOpeners
from .overlay import Overlay

_CACHE_VARIABLES = (
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_MODULES_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "TRANSFORMERS_CACHE",
    "TORCH_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "MPLCONFIGDIR",
    "NUMBA_CACHE_DIR",
)
_IN_THE_USUAL_CACHE = ("huggingface", "torch")
_CACHES_AT_HOME = (".triton", ".nv", "Library/Caches")
# The import system and the originals themselves must go on seeing the real disk.
_LEFT_ALONE = ("posix", "nt", "_io", "_frozen_importlib", "importlib._bootstrap")


def guard_files(scratch: str, *, may_cache: bool = True) -> Overlay:
    """Divert every change to a file, outside `scratch` and, with `may_cache`, the usual caches."""
    scratch = os.path.realpath(scratch)
    tempfile.tempdir = os.environ["TMPDIR"] = os.path.join(scratch, "tmp")
    os.mkdir(tempfile.tempdir)
    free = [scratch, *(_caches() if may_cache else ())]
    # poetry, uv and pre-commit keep whole environments in a cache.
    libraries = [os.path.realpath(folder) for folder in library_folders()]
    overlay = Overlay(os.path.join(scratch, "diverted"), free, except_in=libraries)
    _keep_bytecode_to_libraries()
    writable = [folder for top in free for folder in _around(top, libraries)]
    guard_commands(overlay, confine([*writable, "/dev", "/proc"]))
    _replace_file_functions(overlay)
    sys.meta_path.insert(0, NativeOpeners(overlay))
    return overlay


def _around(folder: str, libraries: list[str]) -> list[str]:
    """The kernel allows a folder whole, so one with libraries in it is allowed branch by branch."""
    if not any(library.startswith(os.path.join(folder, "")) for library in libraries):
        return [] if folder in libraries else [folder]
    branches = (entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False))
    return [allowed for branch in branches for allowed in _around(branch, libraries)]


def _caches() -> list[str]:
    home = os.path.expanduser("~")
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache")
    named = [usual, *(os.path.join(usual, name) for name in _IN_THE_USUAL_CACHE)]
    named += [*filter(None, map(os.environ.get, _CACHE_VARIABLES))]
    folders = [os.path.realpath(os.path.expanduser(folder)) for folder in named]
    for folder in folders:
        # The kernel can allow only a folder that exists.
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    folders += [os.path.realpath(os.path.join(home, name)) for name in _CACHES_AT_HOME]
    # With TORCH_HOME=. the user's own folder would count as a cache.
    here = os.path.join(os.getcwd(), "")
    return [folder for folder in folders if not here.startswith(os.path.join(folder, ""))]


class _Diverted:
    """An object: a function would bind as a method where a class holds it, as in pathlib."""

    def __init__(self, overlay: Overlay, real: Any, replacement: Callable[..., Any]) -> None:
        self._parts = overlay, real, replacement
        update_wrapper(self, real, updated=())
        self.__dict__.update(getattr(real, "__dict__", {}))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        overlay, real, replacement = self._parts
        # Importing transformers alone looks at 30,000 paths.
        if (replacement in READERS and not overlay.diverted) or not overlay.is_guarding:
            return real(*arguments, **keywords)
        with overlay.unguarded():
            return replacement(overlay, real, *arguments, **keywords)

    def __reduce__(self) -> str:
        return str(self._parts[1].__name__)


def _replace_file_functions(overlay: Overlay) -> None:
    diverted = {
        id(real): _Diverted(overlay, real, replacement)
        for module, table in REPLACEMENTS.items()
        for name, replacement in table.items()
        if (real := getattr(sys.modules[module], name, None)) is not None
    }
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        abilities.update([diverted[id(real)] for real in abilities if id(real) in diverted])
    # Modules keep these functions under names of their own, as in `from os import remove`.
    holders = [module for name, module in sys.modules.items() if not name.startswith(_LEFT_ALONE)]
    holders.append(getattr(sys.modules.get("pathlib"), "_NormalAccessor", os))
    for holder in holders:
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if id(value) in diverted:
                setattr(holder, name, diverted[id(value)])


def _keep_bytecode_to_libraries() -> None:
    """Libraries keep theirs, since torch takes many seconds to compile.

    A thread that is started before the kernel's guard writes it, and runs nothing else.
    """
    write = SourceFileLoader.set_data
    pending: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def set_data(self: Any, path: str, *rest: Any, **more: Any) -> None:
        if not is_users(path):
            pending.put(partial(write, self, path, *rest, **more))

    def write_pending() -> None:
        while True:
            pending.get()()

    threading.Thread(target=write_pending, daemon=True).start()
    SourceFileLoader.set_data = set_data  # type: ignore[method-assign]
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
