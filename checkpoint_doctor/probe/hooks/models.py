"""Finds the program's models, and keeps notes on their layers without keeping them alive."""

from __future__ import annotations

import gc
import weakref
from itertools import compress
from typing import Any, Generic, TypeVar

from torch import nn

_Note = TypeVar("_Note")


class ByModule(Generic[_Note]):
    """A weak dict by identity. A module's class may define its own equality."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[weakref.ref[nn.Module], _Note]] = {}

    def get(self, module: nn.Module) -> _Note | None:
        reference, note = self._notes.get(id(module), (None, None))
        return note if reference is not None and reference() is module else None

    def put(self, module: nn.Module, note: _Note) -> _Note:
        key = id(module)
        self._notes[key] = weakref.ref(module, lambda _: self._notes.pop(key, None)), note
        return note

    def discard(self, module: nn.Module) -> None:
        self._notes.pop(id(module), None)

    def __bool__(self) -> bool:
        return bool(self._notes)

    def items(self) -> list[tuple[nn.Module, _Note]]:
        found = ((reference(), note) for reference, note in list(self._notes.values()))
        return [(module, note) for module, note in found if module is not None]


def instances_of(*kinds: type) -> list[Any]:
    """Search the heap. No Python runs for each of its objects."""
    objects = gc.get_objects()
    classes = list(map(type, objects))
    wanted = {kind for kind in set(classes) if issubclass(kind, kinds)}
    return list(compress(objects, map(wanted.__contains__, classes)))


def every_model() -> list[nn.Module]:
    """Return the modules that are part of no other."""
    found = instances_of(nn.Module)
    modules = [module for module in found if isinstance(vars(module).get("_modules"), dict)]
    inner = {id(child) for module in modules for child in module._modules.values()}
    return [module for module in modules if id(module) not in inner]
