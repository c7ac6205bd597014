"""Describes a state dict in memory as plain data, and hands out its values on request."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import torch

from ..tensors import all_tensors, dtype_name, identity, is_strided, raw_bytes, shape_of
from .events import DictOutline

_DEEPEST = 6
# A trainer lists its optimizers. A longer list is data.
_LONGEST_LIST = 16


def tensors_in(
    value: object, place: str = "", depth: int = _DEEPEST
) -> Iterator[tuple[str, str, torch.Tensor]]:
    """Yield the tensors of nested dicts, short lists and modules, each with its place and name."""
    if isinstance(value, torch.nn.Module):
        value = all_tensors(value)
    elif isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        value = dict(enumerate(value))
    for name, item in list(value.items()) if isinstance(value, dict) and depth else ():
        if isinstance(item, torch.Tensor):
            yield place, str(name), item
        else:
            yield from tensors_in(item, f"{place}/{name}" if place else str(name), depth - 1)


def tensors_among(value: object, depth: int = _DEEPEST) -> Iterator[torch.Tensor]:
    """Yield the tensors of a call's arguments or result."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)) and depth:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_among(item, depth - 1)


def form_of(tensor: torch.Tensor) -> str:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return "wrapper"
    if not is_strided(tensor):
        return "nested" if tensor.is_nested else "sparse"
    return "meta" if tensor.is_meta else "quantized" if tensor.is_quantized else "dense"


class Outline:
    def __init__(self, state: Mapping[Any, Any]) -> None:
        self.groups: dict[str, DictOutline] = {}
        self.dicts: dict[str, Mapping[Any, Any]] = {}
        # Tied keys have one number, which is their tensor's place here.
        self.tensors: list[torch.Tensor] = []
        self._numbers: dict[Hashable, int] = {}
        self._flat: tuple[int, Any] = -1, None
        self._add("", state, _DEEPEST)

    def _add(self, path: str, state: Mapping[Any, Any], depth: int) -> None:
        records = getattr(state, "_metadata", None)
        versions = records and {str(at): record.get("version") for at, record in records.items()}
        group = DictOutline(tensors={}, others=[], versions=versions)
        self.groups[path], self.dicts[path] = group, state
        for key, value in state.items():
            name = str(key)
            if isinstance(value, torch.Tensor):
                number = self._numbers.setdefault(identity(value), len(self.tensors))
                self.tensors[number : number + 1] = [value]
                shape = shape_of(value) or ()
                group["tensors"][name] = number, dtype_name(value), shape, form_of(value)
                continue
            group["others"].append(name)
            if isinstance(value, Mapping) and depth and not name.endswith("_extra_state"):
                self._add(f"{path}/{name}" if path else name, value, depth - 1)

    def read(self, number: int, offset: int, count: int) -> bytes:
        """Return some of a tensor's bytes, in row-major order."""
        if self._flat[0] != number:
            self._flat = number, self.tensors[number].detach().reshape(-1)
        flat = self._flat[1]
        first, skipped = divmod(offset, flat.element_size())
        part = flat[first : first + count // flat.element_size() + 2]
        return bytes(raw_bytes(part))[skipped : skipped + count]
