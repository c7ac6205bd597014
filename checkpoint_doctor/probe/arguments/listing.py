"""Lists the arguments that a search may vary, as plain data."""

from __future__ import annotations

import enum
import inspect
import traceback
import typing
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from ..places import is_users
from .filling import NAMESPACES
from .hints import REQUIRED, Parameter, classes_of, parameters_of, record_class
from .tracing import Path

_DEEPEST = 4
_KINDS = {
    "bool": bool,
    "int": int,
    "float": float,
    "text": str,
    "list": Sequence,
    "mapping": Mapping,
}


def is_plain(value: Any, depth: int = _DEEPEST) -> bool:
    if type(value) is dict:
        return all(type(name) is str for name in value) and is_plain([*value.values()], depth)
    if type(value) in (list, tuple):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    return value is None or type(value) in (bool, int, float, str)


def rows_of(parameters: dict[str, Parameter], at: Path = ()) -> Iterator[dict[str, Any]]:
    """Yield each argument's `path`, `kind` and `choices`, and its `default` if it has one."""
    for name, parameter in parameters.items():
        path, default = (*at, name), parameter.default
        fields = _fields(parameter) if len(path) < _DEEPEST else None
        if fields is not None:
            yield {"path": path, "kind": "record"} | (
                {} if default is REQUIRED else {"default": None}
            )
            if default is not None:
                yield from rows_of(fields, path)
            continue
        choices = _choices(parameter)
        default = _plain_member(default) if isinstance(default, enum.Enum) else default
        row = {"path": path, "kind": "text" if choices else _kind(parameter), "choices": choices}
        if default is REQUIRED:
            yield row
        elif is_plain(default):
            yield {**row, "default": default}


def _fields(parameter: Parameter) -> dict[str, Parameter] | None:
    default, kind = parameter.default, record_class(parameter)
    if isinstance(default, NAMESPACES):
        return {name: Parameter(value, ()) for name, value in vars(default).items()}
    if kind is None or (callable(default) and default is not REQUIRED):
        return None
    fields = parameters_of(kind) or {
        name: Parameter(value, ()) for name, value in vars(kind).items() if name[0] != "_"
    }
    if isinstance(default, kind):
        return {n: p._replace(default=getattr(default, n, p.default)) for n, p in fields.items()}
    return fields


def _kind(parameter: Parameter) -> str:
    for candidate in classes_of(parameter):
        for name, kind in _KINDS.items():
            if issubclass(candidate, kind):
                return name
    return "unknown"


def _choices(parameter: Parameter) -> list[Any]:
    literals = [hint for hint in parameter.hints if typing.get_origin(hint) is typing.Literal]
    enums = [kind for kind in classes_of(parameter) if issubclass(kind, enum.Enum)][:1]
    choices = [choice for hint in literals for choice in typing.get_args(hint)]
    choices += [_plain_member(member) for kind in enums for member in kind]
    return list(filter(is_plain, choices))


def _plain_member(member: enum.Enum) -> str:
    return member.value if type(member.value) is str else member.name


def words_of(function: Any) -> list[str]:
    inner = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    if not inspect.isfunction(inner):
        return []
    return _words(inner.__code__, {**getattr(function, "__dict__", {}), **inner.__globals__})


def words_near(error: BaseException) -> list[str]:
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    return _words(frame.f_code, frame.f_globals) if is_users(frame.f_code.co_filename) else []


def _words(code: CodeType, names: dict[str, Any]) -> list[str]:
    """Return the short texts in some code and in the tables that it names: likely choices."""
    named: list[Any] = [names.get(name) for name in code.co_names]
    tables = [item for item in (*named, *code.co_consts) if type(item) in (dict, tuple, frozenset)]
    texts = [*(key for table in tables for key in sorted(table, key=str)), *code.co_consts]
    words = (text for text in texts if type(text) is str and text.replace("-", "_").isidentifier())
    return [*dict.fromkeys(words)]
