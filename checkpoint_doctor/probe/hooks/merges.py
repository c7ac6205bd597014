"""Sees through `state = model.state_dict(); state.update(what_fits)`, which no load objects to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import isclose
from typing import Any

import torch
from torch import nn

from ..tensors import memory_of
from .outline import form_of

# The first and last value of each tensor, by its size. A transpose keeps all three.
Ends = dict[int, list[tuple[float, float]]]
# Wide enough for a cast to bfloat16.
_TOLERANCE = 0.01


def _ends(tensor: torch.Tensor) -> tuple[float, float] | None:
    if form_of(tensor) != "dense" or not tensor.is_floating_point() or not tensor.numel():
        return None
    values = tensor.detach()
    return float(values[(0,) * values.dim()]), float(values[(-1,) * values.dim()])


def ends_of(tensors: Iterable[torch.Tensor]) -> Ends:
    found: Ends = {}
    for tensor in tensors:
        if (ends := _ends(tensor)) is not None:
            found.setdefault(tensor.numel(), []).append(ends)
    return found


def own_entries(model: nn.Module, state: Mapping[Any, Any]) -> dict[str, torch.Tensor]:
    """Return the entries of a state dict that are the model's own parameters."""
    given = ((name, own, state.get(name)) for name, own in model.named_parameters())
    return {
        name: own
        for name, own, entry in given
        if isinstance(entry, torch.Tensor) and memory_of(entry) == memory_of(own)
    }


def never_filled(entries: dict[str, torch.Tensor], files: list[Ends]) -> set[str]:
    """A program may have copied a file's values into them."""

    def is_from_a_file(tensor: torch.Tensor) -> bool:
        ends = _ends(tensor)
        alike = (other for file in files for other in file.get(tensor.numel(), ()))
        return ends is None or any(
            all(isclose(a, b, rel_tol=_TOLERANCE) for a, b in zip(ends, other)) for other in alike
        )

    return {name for name, tensor in entries.items() if not is_from_a_file(tensor)}
