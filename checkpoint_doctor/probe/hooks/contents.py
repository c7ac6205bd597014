"""Outlines what a file held, and knows its parts again where the program fails on one."""

from __future__ import annotations

import ast
import dis
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch
from torch import nn

from ..arguments.listing import is_plain
from ..tensors import layers_in
from . import lines
from .events import ContentPart, Contents, Misuse, OutdatedLayer, PartKind, WatchedCall
from .operands import UNKNOWN, expressions_at, value_of

_DEEPEST = 3
_MOST_ENTRIES = 200
_WRONG_TYPE = re.compile(r"'(?:\w+\.)*(\w+)' (?:object )?(has no attribute '(\w+)'|is not \w+)")


def kind_of(value: object) -> PartKind:
    if isinstance(value, dict):
        if {"state", "param_groups"} <= dict.keys(value):
            return "optimizer"
        tensors = sum(isinstance(item, torch.Tensor) for item in dict.values(value))
        is_named = any("weight" in str(key) or "." in str(key) for key in dict.keys(value))
        return "weights" if is_named and 2 * tensors > len(value) else "dict"
    if isinstance(value, (nn.Module, torch.Tensor)):
        return "module" if isinstance(value, nn.Module) else "tensor"
    return "none" if value is None else "other"


def outline(value: object, at: tuple[str, ...] = ()) -> Contents:
    kind = kind_of(value)
    keys = list(map(str, dict.keys(value))) if isinstance(value, dict) else None
    found = {at: ContentPart(kind=kind, type_name=type(value).__name__, keys=keys, layers=[])}
    if (
        isinstance(value, dict)
        and kind == "dict"
        and len(at) < _DEEPEST
        and len(keys or ()) <= _MOST_ENTRIES
    ):
        for name, item in dict.items(value):
            found.update(outline(item, (*at, str(name))))
    elif isinstance(value, nn.Module):
        found[at]["layers"] = list({type(module).__name__ for module in layers_in(value)})
    return found


def of_a_state(state: object, attempt: WatchedCall) -> Misuse:
    """`load_state_dict` has failed on something that is not a dict."""
    return Misuse(kind="misuse", contents=outline(state), at=(), key=None, error=None, **attempt)


def misuse(
    error: BaseException, contents: Contents, read_at: lines.Line, attempt: WatchedCall
) -> Misuse | OutdatedLayer | None:
    """Return the part of a file that an error is about, and what was asked of it."""
    frames = list(traceback.walk_tb(error.__traceback__))
    wrong_type = _WRONG_TYPE.search(str(error))
    if not frames or not (wrong_type or (isinstance(error, KeyError) and error.args)):
        return None
    if wrong_type and (found := _outdated_layer(frames[-1][0], wrong_type[3], contents, attempt)):
        return found
    frame, number = next(f for f in (*reversed(frames), frames[-1]) if not _is_a_lookup(f[0]))
    key, use = (None, wrong_type[2]) if wrong_type else (str(error.args[0]), None)
    nodes = expressions_at(frame, number)
    suspects = nodes if key is None else _asked_for(key, nodes, frame)
    places = (_place_of(node, frame, contents, read_at) for node in suspects)
    for at in (at for at in places if at is not None):
        keys = contents[at]["keys"]
        lacks_key = keys is not None and key not in keys
        if wrong_type[1] == contents[at]["type_name"] if wrong_type else lacks_key:
            return Misuse(kind="misuse", contents=contents, at=at, key=key, error=use, **attempt)
    return None


def _is_a_lookup(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("__getattr__", "__getitem__") and frame.f_back is not None


def _asked_for(key: str, nodes: list[ast.expr], frame: FrameType) -> Iterator[ast.expr]:
    """Yield the `x` of each `x[...]` and `x.pop(...)` that may have asked for this key."""
    for node in nodes:
        if isinstance(node, ast.Subscript):
            holder, asked = node.value, value_of(node.slice, frame)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            if node.func.attr != "pop" or len(node.args) != 1:
                continue
            holder, asked = node.func.value, value_of(node.args[0], frame)
        else:
            continue
        if asked is UNKNOWN or str(asked) == key:
            yield holder


def _is_the_read(call: ast.Call, frame: FrameType, read_at: lines.Line) -> bool:
    """What `torch.load(path)["key"]` has loaded has no name, so it is known by its call."""
    function, (path, number) = value_of(call.func, frame), read_at
    return (
        os.path.abspath(frame.f_code.co_filename) == path
        and call.lineno <= number <= (call.end_lineno or 0)
        and inspect.isfunction(function)
        and function.__name__.startswith("load")
        and str(function.__module__).partition(".")[0] in ("torch", "safetensors")
    )


def _place_of(
    node: ast.expr, frame: FrameType, contents: Contents, read_at: lines.Line
) -> tuple[str, ...] | None:
    if isinstance(node, ast.Call):
        return () if _is_the_read(node, frame, read_at) else None
    if isinstance(node, ast.Subscript):
        within = _place_of(node.value, frame, contents, read_at)
        if (
            within is not None
            and (place := (*within, str(value_of(node.slice, frame)))) in contents
        ):
            return place
    value = value_of(node, frame)
    if isinstance(node, ast.Dict) or not isinstance(value, (dict, nn.Module)):
        return None
    keys = list(map(str, dict.keys(value))) if isinstance(value, dict) else None
    alike = (at for at, part in contents.items() if part["type_name"] == type(value).__name__)
    return next((at for at in alike if contents[at]["keys"] == keys), None)


def _outdated_layer(
    frame: FrameType, attribute: str | None, contents: Contents, attempt: WatchedCall
) -> OutdatedLayer | None:
    """Unpickling skips the constructor, so a layer lacks what its class has gained since."""
    layer = frame.f_locals.get("self")
    kind = type(layer)
    is_from_the_file = any(kind.__name__ in part["layers"] for part in contents.values())
    if not is_from_the_file or not isinstance(layer, nn.Module) or attribute is None:
        return None
    constructors = list(_constructors(kind.__mro__))
    steps = (step for function in constructors for step in dis.get_instructions(function))
    if not any(s.argval == attribute and s.opname in ("STORE_ATTR", "LOAD_CONST") for s in steps):
        return None
    known = (inspect.signature(function).parameters.get(attribute) for function in constructors)
    defaults = [repr(p.default) for p in known if p is not None and is_plain(p.default)]
    return OutdatedLayer(
        kind="outdated-layer",
        layer=kind.__name__,
        attribute=attribute,
        default=next(iter(defaults), None),
        library=library_text(kind.__module__.partition(".")[0]),
        **attempt,
    )


def _constructors(kinds: Iterable[type]) -> Iterator[Any]:
    functions = (
        inspect.unwrap(vars(kind)["__init__"]) for kind in kinds if "__init__" in vars(kind)
    )
    return filter(inspect.isfunction, functions)


def library_text(package: str) -> str | None:
    """Return an imported library's name and version."""
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return None if version is None else f"{package} {version}"
