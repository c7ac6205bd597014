"""Builds a watched program's model again, with other values for its arguments and settings."""

from __future__ import annotations

import copy
import dis
import inspect
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import Any

from torch import nn

from ..arguments.hints import parameters_of
from ..arguments.listing import is_plain, rows_of, words_of
from ..arguments.tracing import Path, Trace
from ..places import is_users
from .constructions import Construction, Snapshot

_DEEPEST = 5
_MOST_CLASSES = 12
# The name under which the model's own class is varied. No argument can have it.
_CLASS = "class"
# What holds nothing that a search could vary.
_OPAQUE: Any = object()


class Rebuilder:
    """A `Maker`, as far as a search needs one. It changes the program's objects, so fork first."""

    def __init__(self, construction: Construction, kinds: Iterable[type]) -> None:
        """`kinds` are the classes of the model's parts, which may read global settings."""
        self._construction, arguments = construction, construction.arguments or {}
        codes = [inspect.unwrap(kind.__init__) for kind in kinds]  # type: ignore[misc]
        own = [f for f in codes if inspect.isfunction(f) and is_users(f.__code__.co_filename)]
        self._words = {word for function in own for word in function.__code__.co_names}
        # Each global name with the modules' tables that have it, since `import *` copies it.
        self._tables: dict[str, list[dict[str, Any]]] = {}
        for function, name in _globals_read_by(own):
            value = function.__globals__[name]
            same = [n for n, a in arguments.items() if getattr(a, "identity", None) == id(value)]
            arguments.update(dict.fromkeys(same, value))
            if not same and name not in arguments and not _is_a_layer_class(value):
                self._tables.setdefault(name, []).append(function.__globals__)

    def given(self) -> dict[str, Any]:
        """Return all that may be varied, as plain data."""
        settings = {name: tables[0][name] for name, tables in self._tables.items()}
        plain = self._plain({**self._arguments(), **settings}, _DEEPEST)
        return {} if plain is _OPAQUE else dict(plain)

    def _arguments(self) -> dict[str, Any]:
        return {**(self._construction.arguments or {}), _CLASS: self._construction.kind}

    def signature(self, _arguments: dict[str, Any]) -> dict[str, Any]:
        rows = [
            {"path": (name,), "kind": "text", "choices": list(_akin(value))}
            for name, value in self._arguments().items()
            if _is_a_layer_class(value)
        ]
        given = self._construction.arguments or {}
        own = rows_of(parameters_of(self._construction.kind))
        rows += [row for row in own if isinstance(given.get(row["path"][0]), str)]
        return {"rows": rows, "words": words_of(self._construction.kind)}

    def make(self, arguments: dict[str, Any], trace: Trace) -> nn.Module:
        with ExitStack() as undo:
            for name in self._tables.keys() & arguments.keys():
                tables = self._tables[name]
                value = self._made(tables[0][name], arguments[name], (name,), trace, undo)
                for table in tables:
                    _put(table, name, value, undo)
            construction = _as_class(self._construction, arguments[_CLASS])
            model: nn.Module = self._made(construction, arguments, (), trace, undo)
            return model

    def _fields(self, value: Any) -> Mapping[Any, Any]:
        if isinstance(value, Construction):
            return value.arguments or {}
        if isinstance(value, Snapshot):
            return value.items or {**vars(value.kind), **value.attributes}
        if isinstance(value, Mapping):
            return value
        if isinstance(value, (ModuleType, type)):
            is_own = isinstance(value, type) or is_users(vars(value).get("__file__") or "<")
            return {n: v for n, v in vars(value).items() if is_own and n in self._words}
        if callable(value) or not hasattr(value, "__dict__"):
            return {}
        return {**vars(type(value)), **vars(value)}

    def _plain(self, value: Any, depth: int) -> Any:
        if isinstance(value, Sequence) and type(value) not in (str, bytes, list, tuple):
            value = list(value)
        if is_plain(value):
            return value
        if _is_a_layer_class(value):
            return value.__name__ if depth == _DEEPEST - 1 else _OPAQUE
        try:
            fields = dict(self._fields(value)) if depth else {}
        # A config library raises for a value that was never set.
        except Exception:
            return _OPAQUE
        public = (name for name in fields if isinstance(name, str) and name[:1] != "_")
        plain = {name: self._plain(fields[name], depth - 1) for name in public}
        return {name: item for name, item in plain.items() if item is not _OPAQUE} or _OPAQUE

    def _made(self, value: Any, wanted: Any, at: Path, trace: Trace, undo: ExitStack) -> Any:
        """Return what was kept as the constructor takes it, with the values of `wanted`."""

        def part(name: Any, item: Any) -> Any:
            inner = _OPAQUE if wanted is _OPAQUE else wanted.get(name, _OPAQUE)
            return self._made(item, inner, (*at, name), trace, undo)

        if wanted is not _OPAQUE and _is_a_layer_class(value):
            return _akin(value)[wanted]
        if wanted is not _OPAQUE and (is_plain(value) or type(wanted) is not dict):
            fresh = trace.watched(copy.deepcopy(wanted), at)
            return tuple(fresh) if type(value) is tuple and type(fresh) is list else fresh
        if isinstance(value, weakref.ref):
            return value()
        if type(value) in (list, tuple):
            return type(value)(part(number, item) for number, item in enumerate(value))
        if type(value) is dict:
            return {name: part(name, item) for name, item in value.items()}
        if isinstance(value, Construction):
            named = {name: part(name, item) for name, item in (value.arguments or {}).items()}
            rest = self._made(value.more_positional, _OPAQUE, at, trace, undo)
            first = _positional_names(value.kind) if rest else ()
            return value.kind(*(named.pop(name) for name in first), *rest, **named)
        if isinstance(value, Snapshot):
            value = self._restored(value, trace, undo)
        for name in () if wanted is _OPAQUE else wanted:
            _put(value, name, part(name, self._fields(value).get(name)), undo)
        return value

    def _restored(self, snapshot: Snapshot, trace: Trace, undo: ExitStack) -> Any:
        record: Any = snapshot.kind.__new__(snapshot.kind)  # type: ignore[call-overload]
        attributes, items = self._made(
            (snapshot.attributes, snapshot.items), _OPAQUE, (), trace, undo
        )
        object.__getattribute__(record, "__dict__").update(attributes)
        if items:
            dict.update(record, items)
        return record


def _is_a_layer_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def _akin(kind: type) -> dict[str, type]:
    """Return a class and those beside it that take the same arguments, as two kinds of block do."""

    def first_arguments(own: type) -> tuple[str, ...]:
        code = getattr(inspect.unwrap(own.__init__), "__code__", None)  # type: ignore[misc]
        return code.co_varnames[1 : code.co_argcount][:2] if code else ()

    beside = filter(_is_a_layer_class, vars(sys.modules.get(kind.__module__, sys)).values())
    alike = (own for own in beside if first_arguments(own) == first_arguments(kind))
    return {own.__name__: own for own in (*islice(alike, _MOST_CLASSES), kind)}


def _as_class(construction: Construction, name: str) -> Construction:
    kind = _akin(construction.kind)[name]
    if kind is construction.kind:
        return construction
    taken = inspect.signature(kind).parameters
    arguments = {n: value for n, value in (construction.arguments or {}).items() if n in taken}
    return replace(construction, kind=kind, arguments=arguments)


def _globals_read_by(functions: Iterable[Any]) -> Iterator[tuple[Any, str]]:
    for function in functions:
        steps = dis.get_instructions(function)
        names = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        yield from ((function, name) for name in names if name in function.__globals__)


def _positional_names(kind: type) -> tuple[str, ...]:
    code = inspect.unwrap(kind.__init__).__code__  # type: ignore[misc]
    names: tuple[str, ...] = code.co_varnames[1 : code.co_argcount]
    return names


def _put(holder: Any, name: str, value: Any, undo: ExitStack) -> None:
    """Set a field for a while, even of a frozen object, and in both places where it has two."""
    if isinstance(holder, type):
        undo.callback(setattr, holder, name, getattr(holder, name))
        setattr(holder, name, value)
        return
    is_mapping = isinstance(holder, Mapping)
    attributes = object.__getattribute__(holder, "__dict__") if type(holder) is not dict else {}
    if name in attributes or not is_mapping:
        undo.callback(attributes.__setitem__, name, getattr(holder, name))
        attributes[name] = value
    if is_mapping and holder[name] is not value:
        store = dict.__setitem__ if isinstance(holder, dict) else type(holder).__setitem__
        undo.callback(store, holder, name, holder[name])
        store(holder, name, value)
