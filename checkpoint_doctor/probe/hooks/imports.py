"""Runs a function once the program has imported a module, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from .watch import Watch
from .wrapping import drop_own_frame, unseen

# It is given a module's name, and the module.
Installer = Callable[[str, Any], None]


def after_import(watch: Watch, names: Collection[str], install: Installer) -> None:
    finder = _Finder(watch, names, install)
    sys.meta_path.insert(0, finder)
    watch.undo.append(finder.leave)
    for name in [name for name in names if sys.modules.get(name) is not None]:
        install(name, sys.modules[name])


class _Finder:
    def __init__(self, watch: Watch, names: Collection[str], install: Installer) -> None:
        self._watch, self._names, self._install = watch, names, install
        self._sought: set[str] = set()

    def leave(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names or name in self._sought:
            return None
        # Another finder may do as this one does, and ask all the others.
        self._sought.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._sought.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._watch, partial(self._install, name))  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, watch: Watch, install: Callable[[Any], None]) -> None:
        self._loader, self._watch, self._install = loader, watch, install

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
            self._install(module)
