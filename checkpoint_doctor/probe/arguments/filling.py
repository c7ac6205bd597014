"""Turns plain arguments into what a constructor expects: dataclasses, enums, tuples, namespaces."""

from __future__ import annotations

import argparse
import copy
import dataclasses
import enum
import types
from collections.abc import Callable
from typing import Any

from .hints import REQUIRED, Parameter, classes_of, parameters_of, record_class
from .tracing import ArgumentTrace, Fields, Path

NAMESPACES = (argparse.Namespace, types.SimpleNamespace)
_UNKNOWN = Parameter(REQUIRED, ())


def filled(
    function: Any, values: dict[str, Any], trace: ArgumentTrace, at: Path = ()
) -> dict[str, Any]:
    parameters = parameters_of(function) if values else {}
    return {
        name: _converted(value, parameters.get(name, _UNKNOWN), trace, (*at, name))
        for name, value in values.items()
    }


def with_objects(
    value: Any, definition: Callable[[str], Any], trace: ArgumentTrace, at: Path = ()
) -> Any:
    """Replace each `{"$use": NAME}` by what it names, and each `{"$call": NAME}` by its result."""
    if type(value) is list:
        return [with_objects(item, definition, trace, (*at, n)) for n, item in enumerate(value)]
    if type(value) is not dict:
        return value
    if "$use" in value:
        return definition(value["$use"])
    fields = {n: with_objects(item, definition, trace, (*at, n)) for n, item in value.items()}
    if "$call" not in fields:
        return fields
    function = definition(fields.pop("$call"))
    fields = filled(function, fields, trace, at)
    positional = [fields.pop(name) for name in sorted(filter(str.isdigit, fields), key=int)]
    return function(*positional, **fields)


def _converted(value: Any, parameter: Parameter, trace: ArgumentTrace, at: Path) -> Any:
    classes = classes_of(parameter)
    for kind in classes:
        if issubclass(kind, enum.Enum) and not isinstance(value, enum.Enum):
            by_value = (member for member in kind if member.value == value)
            return next(by_value, kind.__members__.get(str(value), value))
    if type(value) is dict:
        return _record(value, parameter, trace, at)
    if type(value) is list:
        items = [_converted(item, _UNKNOWN, trace, (*at, n)) for n, item in enumerate(value)]
        return tuple(items) if tuple in classes and list not in classes else items
    return trace.watched(value, at)


def _record(values: dict[Any, Any], parameter: Parameter, trace: ArgumentTrace, at: Path) -> Any:
    default, kind = parameter.default, record_class(parameter)
    if kind is not None and (not isinstance(default, kind) or dataclasses.is_dataclass(kind)):
        fields = filled(kind, values, trace, at)
        if isinstance(default, kind):
            return dataclasses.replace(default, **fields)  # type: ignore[type-var]
        # A class that keeps its settings as class attributes takes none.
        takes = parameters_of(kind)
        later = {name for name in fields if name not in takes and hasattr(kind, name)}
        record = kind(**{name: item for name, item in fields.items() if name not in later})
        return _updated(record, {name: fields[name] for name in later})
    fields = {name: _converted(item, _UNKNOWN, trace, (*at, name)) for name, item in values.items()}
    if kind is not None or isinstance(default, NAMESPACES):
        return _updated(copy.copy(default), fields)
    namespace = next((cls for cls in classes_of(parameter) if cls in NAMESPACES), None)
    return namespace(**fields) if namespace else Fields(fields).traced_by(trace, at)


def _updated(record: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        setattr(record, name, value)
    return record
