"""Outlines what a file held, and knows its parts again where the program fails on one."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

import torch
from torch import nn

from ..arguments.listing import is_plain
from ..tensors import all_tensors, layers_in
from . import lines

_DEEPEST = 3
_MOST_ENTRIES = 200
_STEP = r"""\.(\w+)|\[\s*("[^"]*"|'[^']*'|-?\d+|\w+)\s*\]"""
_CHAIN = re.compile(rf"(?<![\w.])([^\W\d]\w*)((?:{_STEP})*)")
_WRONG_TYPE = re.compile(r"'(?:\w+\.)*(\w+)' (?:object )?(has no attribute '(\w+)'|is not \w+)")
_READS = re.compile(r"\[|\.pop\(")
_ABSENT: Any = object()

# By the keys that lead to each part: its `kind`, its class's name, and a dict's keys.
Contents = dict[tuple[str, ...], dict[str, Any]]


def kind_of(value: object) -> str:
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
    found = {at: {"kind": kind, "class": type(value).__name__, "keys": keys}}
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


def misuse(error: BaseException, contents: Contents, read_at: lines.Line) -> dict[str, Any] | None:
    """Return the part of a file that an error is about, and what was asked of it."""
    frames = list(traceback.walk_tb(error.__traceback__))
    wrong_type = _WRONG_TYPE.search(str(error))
    if not frames or not (wrong_type or (isinstance(error, KeyError) and error.args)):
        return None
    if wrong_type and (stale := _stale_layer(frames[-1][0], wrong_type[3], contents)):
        return stale
    frame, number = next(f for f in (*reversed(frames), frames[-1]) if not _is_a_lookup(f[0]))
    line = linecache.getline(frame.f_code.co_filename, number)
    parts = [
        at for at, rest in _parts_in(line, frame, contents) if wrong_type or _READS.match(rest)
    ]
    if (os.path.abspath(frame.f_code.co_filename), number) == read_at:
        parts.append(())
    for at in parts:
        part = contents[at]
        if wrong_type and wrong_type[1] == part["class"]:
            return {"at": at, "attribute": wrong_type[3], "use": wrong_type[2]}
        if not wrong_type and part["keys"] is not None and str(error.args[0]) not in part["keys"]:
            return {"at": at, "key": str(error.args[0]), "wanted": _receivers_keys(line, frame)}
    return None


def _receivers_keys(line: str, frame: FrameType) -> list[str] | None:
    """Return the keys of the model whose `load_state_dict` this line calls."""
    call = re.search(r"([\w.]+)\.load_state_dict\(", line)
    first, *attributes = call[1].split(".") if call else ("",)
    model = {**frame.f_globals, **frame.f_locals}.get(first)
    for attribute in attributes:
        model = _step(model, attribute, "", {})[0]
    return list(all_tensors(model)) if isinstance(model, nn.Module) else None


def _is_a_lookup(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("__getattr__", "__getitem__") and frame.f_back is not None


def _parts_in(
    line: str, frame: FrameType, contents: Contents
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Follow each `name.attribute["key"]` while it leads anywhere. Yield it and what follows."""
    names = {**frame.f_globals, **frame.f_locals}
    for start in (found.start() for found in re.finditer(r"(?<![\w.])[^\W\d]", line)):
        chain = _CHAIN.match(line, start)
        if chain is None or chain[1] not in names:
            continue
        value = names[chain[1]]
        at, end = _place_of(value, contents), chain.end(1)
        for found in re.finditer(_STEP, chain[2]):
            inner, step = _step(value, found[1], found[2], names)
            if inner is _ABSENT:
                break
            end += len(found[0])
            within = None if at is None else (*at, step)
            value, at = inner, within if within in contents else _place_of(inner, contents)
        if at is not None:
            yield at, line[end:]


def _step(value: Any, attribute: str, key: str, names: dict[str, Any]) -> tuple[Any, str]:
    """No property and no `__getitem__` of the program's is called."""
    if attribute:
        own = getattr(value, "__dict__", {})
        return {**own.get("_modules", {}), **own}.get(attribute, _ABSENT), attribute
    with suppress(ValueError, SyntaxError, TypeError, IndexError):
        index = names[key] if key in names else ast.literal_eval(key)
        if isinstance(value, dict):
            return dict.get(value, index, _ABSENT), str(index)
        if type(value) in (list, tuple):
            return value[index], key
    return _ABSENT, key


def _place_of(value: object, contents: Contents) -> tuple[str, ...] | None:
    if kind_of(value) not in ("module", "dict", "weights", "optimizer"):
        return None
    keys = list(map(str, dict.keys(value))) if isinstance(value, dict) else None
    alike = (at for at, part in contents.items() if part["class"] == type(value).__name__)
    return next((at for at in alike if contents[at]["keys"] == keys), None)


def _stale_layer(
    frame: FrameType, attribute: str | None, contents: Contents
) -> dict[str, Any] | None:
    """Unpickling skips the constructor, so a layer lacks what its class has gained since."""
    layer = frame.f_locals.get("self")
    kind = type(layer)
    holders = (at for at, part in contents.items() if kind.__name__ in part.get("layers", ()))
    at = next(holders, None)
    if at is None or not isinstance(layer, nn.Module) or attribute is None:
        return None
    constructors = list(_constructors(kind.__mro__))
    steps = (step for function in constructors for step in dis.get_instructions(function))
    if not any(s.argval == attribute and s.opname in ("STORE_ATTR", "LOAD_CONST") for s in steps):
        return None
    known = (inspect.signature(function).parameters.get(attribute) for function in constructors)
    defaults = [repr(p.default) for p in known if p is not None and is_plain(p.default)]
    package = kind.__module__.partition(".")[0]
    return {
        "at": at,
        "layer": kind.__name__,
        "attribute": attribute,
        "default": next(iter(defaults), None),
        "library": library_text(package),
    }


def _constructors(kinds: Iterable[type]) -> Iterator[Any]:
    functions = (
        inspect.unwrap(vars(kind)["__init__"]) for kind in kinds if "__init__" in vars(kind)
    )
    return filter(inspect.isfunction, functions)


def library_text(package: str) -> str | None:
    """Return an imported library's name and version."""
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return None if version is None else f"{package} {version}"
