"""Remembers where each module was built and with what, so that it can be built again."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
import traceback
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress, islice
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import nn

from ..places import is_users
from . import lines
from .methods import never_compile
from .watch import Watch
from .wrapping import drop_own_frame, unseen

# Base classes and decorators stand between a constructor and nn.Module's.
_MOST_FRAMES = 24
_DEEPEST = 3
_MOST_ITEMS = 512


@dataclass
class Construction:
    kind: type
    line: lines.Line
    # By name, as `kept` returns them. None for torch's own layers.
    arguments: dict[str, Any] | None = None
    more_positional: tuple[Any, ...] = ()


@dataclass
class Snapshot:
    """An object among the arguments, such as a Namespace, with the fields that it had then."""

    kind: type
    identity: int
    attributes: dict[str, Any]
    items: dict[Any, Any] | None


class Constructions:
    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[nn.Module], Construction]] = {}
        self._callers = lines.Callers()

    def of(self, module: nn.Module) -> Construction | None:
        reference, construction = self._known.get(id(module), (None, None))
        return construction if reference is not None and reference() is module else None

    def alive(self) -> list[nn.Module]:
        """Return the modules that were built while watched, which copies and pickles were not."""
        modules = (reference() for reference, _ in list(self._known.values()))
        return [module for module in modules if module is not None]

    def record(self, module: nn.Module, frame: FrameType | None) -> None:
        kind, key = type(module), id(module)
        construction = Construction(kind, self._callers.nearest())
        code = getattr(inspect.unwrap(kind.__init__), "__code__", None)
        for _ in range(0 if kind.__module__.startswith("torch.") else _MOST_FRAMES):
            if frame is None:
                break
            if frame.f_code is code:
                construction = self._from_frame(kind, frame)
                break
            frame = frame.f_back
        self._known[key] = weakref.ref(module, lambda _: self._known.pop(key, None)), construction

    def _from_frame(self, kind: type, frame: FrameType) -> Construction:
        names, rest, keywords, values = inspect.getargvalues(frame)
        given = {name: values[name] for name in names[1:] if name in values}
        given.update(values.get(keywords or "", {}))
        return Construction(
            kind,
            _users_line(frame.f_back or frame),
            {name: self.kept(value) for name, value in given.items()},
            self.kept(tuple(values.get(rest or "", ()))),
        )

    def kept(self, value: Any, depth: int = _DEEPEST) -> Any:
        """Copy what a constructor may change, and keep no module or tensor alive."""
        kind = type(value)
        if issubclass(kind, nn.Module):
            known = self.of(value)
            return known if known and known.arguments is not None else weakref.ref(value)
        if issubclass(kind, torch.Tensor):
            # A weak reference would keep `torch.utils.swap_tensors` from working.
            return None
        if kind is torch.Size or (
            kind.__module__ == "numpy" and getattr(value, "size", 0) == 1 and not value.shape
        ):
            return tuple(value) if kind is torch.Size else value.item()
        if kind in (list, tuple, dict):
            if not depth or len(value) > _MOST_ITEMS:
                return value
            if kind is dict:
                return {name: self.kept(item, depth - 1) for name, item in value.items()}
            return kind(self.kept(item, depth - 1) for item in value)
        return self._snapshot(value) if depth == _DEEPEST and _is_record(kind) else value

    def _snapshot(self, value: Any) -> Snapshot:
        """None of the object's own code runs here."""
        attributes = object.__getattribute__(value, "__dict__")
        items = dict(dict.items(value)) if issubclass(type(value), dict) else None
        return Snapshot(
            type(value),
            id(value),
            self.kept(dict(dict.items(attributes)), _DEEPEST - 1),
            items and self.kept(items, _DEEPEST - 1),
        )


def _users_line(caller: FrameType) -> lines.Line:
    """A library's factory or decorator may stand between the user's line and the constructor."""
    frames = (frame for frame, _ in islice(traceback.walk_stack(caller), _MOST_FRAMES))
    frame = next((frame for frame in frames if is_users(frame.f_code.co_filename)), caller)
    return frame.f_code.co_filename, frame.f_lineno


def _is_record(kind: type) -> bool:
    """Whether a blank one can be made and filled. An enum's members, for one, cannot."""
    if issubclass(kind, Mapping) and not issubclass(kind, dict):
        return False
    is_plain = kind.__new__ in (object.__new__, dict.__new__)
    return is_plain and bool(kind.__dictoffset__) and not issubclass(kind, (type, ModuleType))


def into_torch(watch: Watch, _: object) -> None:
    original, constructions = nn.Module.__init__, watch.part(Constructions)

    @functools.wraps(original)
    @unseen
    def initialise(module: nn.Module, *args: Any, **kwargs: Any) -> None:
        try:
            original(module, *args, **kwargs)
        except Exception as error:
            drop_own_frame(error)
            raise
        if watch.active:
            watch.safely(constructions.record, module, sys._getframe(1))

    never_compile(initialise)
    watch.replace(nn.Module, "__init__", initialise)


def every_module() -> list[nn.Module]:
    """A program has about a million objects, so no Python runs for each."""
    objects = gc.get_objects()
    classes = list(map(type, objects))
    wanted = {kind for kind in set(classes) if issubclass(kind, nn.Module)}
    return list(compress(objects, map(wanted.__contains__, classes)))


def outermost(modules: list[nn.Module]) -> list[nn.Module]:
    modules = [module for module in modules if "_modules" in vars(module)]
    inner = {id(child) for module in modules for child in module._modules.values()}
    return [module for module in modules if id(module) not in inner]
