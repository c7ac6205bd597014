"""Reads a constructor's parameters and their annotations."""

from __future__ import annotations

import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

REQUIRED: Any = inspect.Parameter.empty
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
# The classes of these packages are values, and have no fields to fill.
_NOT_RECORDS = (
    "builtins",
    "typing",
    "collections",
    "types",
    "argparse",
    "pathlib",
    "torch",
    "numpy",
)


class Parameter(NamedTuple):
    default: Any
    # The members of its annotation, without None; empty where there is none.
    hints: tuple[Any, ...]


def signature_of(function: Any) -> inspect.Signature:
    try:
        # A class's `__new__`, or its metaclass, may take anything and pass it on.
        if inspect.isclass(function) and inspect.isfunction(function.__init__):
            whole = inspect.signature(function.__init__)
            return whole.replace(parameters=list(whole.parameters.values())[1:])
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.Signature()


def takes_any_keyword(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in signature_of(function).parameters.values())


def parameters_of(function: Any) -> dict[str, Parameter]:
    inner = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    names = {**getattr(inspect.getmodule(function), "__dict__", {})}
    names.update(getattr(inner, "__globals__", {}))
    fields = getattr(function, "__dataclass_fields__", {})
    found = {}
    for name, parameter in signature_of(function).parameters.items():
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            default, hint = parameter.default, parameter.annotation
            if name in fields:
                hint, factory = fields[name].type, fields[name].default_factory
                default = default if factory is dataclasses.MISSING else factory()
            found[name] = Parameter(default, _members(hint, names))
    return found


def _members(hint: Any, names: dict[str, Any]) -> tuple[Any, ...]:
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        # The user's own annotation, which may name what is imported only for a type checker.
        with suppress(Exception):
            evaluated = eval(hint, names)
            return () if evaluated == hint else _members(evaluated, names)
        return ()
    if typing.get_origin(hint) in _UNIONS:
        return tuple(member for part in typing.get_args(hint) for member in _members(part, names))
    return () if hint in (REQUIRED, None, type(None), Any) else (hint,)


def classes_of(parameter: Parameter) -> list[type]:
    """Return the classes that an argument may have, by its annotation and then by its default."""
    hinted = [typing.get_origin(hint) or hint for hint in parameter.hints]
    if parameter.default is not REQUIRED and parameter.default is not None:
        hinted.append(type(parameter.default))
    return [kind for kind in hinted if isinstance(kind, type)]


def record_class(parameter: Parameter) -> type | None:
    """Return the class that an object among the arguments fills, such as a dataclass."""
    classes = classes_of(parameter)
    if any(issubclass(kind, Mapping) for kind in classes):
        return None
    records = (
        kind
        for kind in classes
        if kind.__module__.partition(".")[0] not in _NOT_RECORDS
        and not hasattr(kind, "__members__")
    )
    return next(records, None)
