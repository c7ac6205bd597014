"""Sends through the overlay the libraries that open files in C, C++ or Rust."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce, wraps
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, NamedTuple

from .file_calls import redirected
from .overlay import Overlay


class Opener(NamedTuple):
    attribute: str
    # Which argument is the path.
    position: int
    keyword: str
    # None where it is the next argument, `mode`.
    mode: str | None


OPENERS = {
    "torch": (
        Opener("save", 1, "f", "w"),
        Opener("serialization.save", 1, "f", "w"),
        Opener("load", 0, "f", "r"),
        Opener("_C.PyTorchFileWriter", 0, "", "w"),
        Opener("jit.save", 1, "f", "w"),
        Opener("jit.load", 0, "f", "r"),
        Opener("jit.RecursiveScriptModule.save", 1, "f", "w"),
        Opener("jit.RecursiveScriptModule._save_for_lite_interpreter", 1, "", "w"),
        Opener("jit.ScriptFunction.save", 1, "filename", "w"),
    ),
    "safetensors": (
        Opener("serialize_file", 1, "filename", "w"),
        Opener("safe_open", 0, "filename", "r"),
    ),
    "sqlite3.dbapi2": (Opener("connect", 0, "database", "a"),),
    "h5py": (Opener("File.__init__", 1, "name", None),),
    "cv2": (Opener("imwrite", 0, "filename", "w"), Opener("imread", 0, "filename", "r")),
}


class NativeOpeners:
    """A finder for `sys.meta_path`, which wraps a library's openers as soon as it is imported."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        for name in OPENERS.keys() & sys.modules.keys():
            self._wrap(sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in OPENERS else None
        if spec is None or spec.origin is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            self._wrap(sys.modules.get(name, module))

        spec.loader.exec_module = execute_and_wrap
        return spec

    def _wrap(self, module: ModuleType) -> None:
        for opener in OPENERS.get(module.__name__, ()):
            *path, name = opener.attribute.split(".")
            # Another version of the library may lack it.
            with suppress(AttributeError):
                owner = reduce(getattr, path, module)
                setattr(owner, name, _diverting(getattr(owner, name), opener, self._overlay))


def _diverting(real: Callable[..., Any], opener: Opener, overlay: Overlay) -> Callable[..., Any]:
    def divert(path: Any, mode: str) -> Any:
        # These are sqlite's names for a database in memory, and for one given by a URI.
        if isinstance(path, str) and path.startswith((":memory:", "file:")):
            return path
        with overlay.unguarded():
            return redirected(overlay, path, mode.replace("w-", "x"))

    @wraps(real, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        given, at = list(arguments), opener.position
        mode = opener.mode or next(iter(given[at + 1 :]), keywords.get("mode")) or "r"
        if at < len(given):
            given[at] = divert(given[at], mode)
        elif opener.keyword in keywords:
            keywords[opener.keyword] = divert(keywords[opener.keyword], mode)
        return real(*given, **keywords)

    return call
