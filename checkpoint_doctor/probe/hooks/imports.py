"""Runs a function once the program has imported a module, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from .watch import Watch
from .wrapping import drop_own_frame, unseen

Installer = Callable[[Watch, Any], None]


def after_import(watch: Watch, installers: Mapping[str, Installer]) -> None:
    finder = _Finder(watch, installers)
    sys.meta_path.insert(0, finder)
    watch.undo.append(finder.leave)
    for name in [name for name in installers if sys.modules.get(name) is not None]:
        watch.safely(installers[name], watch, sys.modules[name])


class _Finder:
    def __init__(self, watch: Watch, installers: Mapping[str, Installer]) -> None:
        self._watch, self._installers = watch, installers
        self._sought: set[str] = set()

    def leave(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._installers or name in self._sought:
            return None
        # Another finder may do as this one does, and ask all the others.
        self._sought.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._sought.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._watch, self._installers[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, watch: Watch, installer: Installer) -> None:
        self._loader, self._watch, self._installer = loader, watch, installer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @unseen
    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            drop_own_frame(error)
            raise
        if self._watch.active:
            self._watch.safely(self._installer, self._watch, module)
