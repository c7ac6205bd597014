"""Finds the values that a failing line works on, without running any of the program's code."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from contextlib import suppress
from types import FrameType
from typing import Any

UNKNOWN: Any = object()


def tree_of(frame: FrameType) -> ast.Module:
    return _parsed("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


@functools.lru_cache(maxsize=64)
def _parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(), suppress(SyntaxError):
        warnings.simplefilter("ignore")
        return ast.parse(source)
    # The file has been edited since, or is a template.
    return ast.parse("")


def expressions_at(frame: FrameType, line: int) -> list[ast.expr]:
    """Return those that span a line, each with its receiver, which may be on an earlier one."""
    nodes = (node for node in ast.walk(tree_of(frame)) if isinstance(node, ast.expr))
    spanning = [node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)]
    receivers = [n.value for n in spanning if isinstance(n, (ast.Attribute, ast.Subscript))]
    return list(dict.fromkeys([*spanning, *receivers]))


def value_of(node: ast.expr, frame: FrameType) -> Any:
    """Follow `name.attribute["key"]`. No property and no `__getitem__` is called."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, UNKNOWN))
    if isinstance(node, ast.Attribute):
        attributes = getattr(value_of(node.value, frame), "__dict__", {})
        tables = (
            attributes,
            *(attributes.get(name, {}) for name in ("_parameters", "_buffers", "_modules")),
        )
        return next((table[node.attr] for table in tables if node.attr in table), UNKNOWN)
    with suppress(ValueError, TypeError, IndexError):
        if not isinstance(node, ast.Subscript):
            return ast.literal_eval(node)
        holder, key = value_of(node.value, frame), value_of(node.slice, frame)
        if isinstance(holder, dict):
            return dict.get(holder, key, UNKNOWN)
        if type(holder) in (list, tuple) and type(key) is int:
            return holder[key]
    return UNKNOWN
