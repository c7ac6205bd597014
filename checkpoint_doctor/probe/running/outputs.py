"""Compares what two models return."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple, Union

import torch

from .marks import has_numbers

# Each tensor by the positions and names that lead to it.
Path = tuple[Union[int, str], ...]
Outputs = dict[Path, torch.Tensor]


class Difference(NamedTuple):
    """Of the output that is worst, beside the largest value in it. Infinite if none compares."""

    largest: float
    scale: float

    @property
    def share(self) -> float:
        return self.largest / self.scale if self.scale else inf if self.largest else 0.0

    def within(self, tolerance: float) -> bool:
        return self.share <= tolerance


def outputs_in(value: Any, path: Path = (), convert: Any = None) -> Outputs:
    """`convert` may make a tensor of what is none."""
    value = convert(value) if convert and not isinstance(value, torch.Tensor) else value
    if isinstance(value, torch.Tensor):
        return {path: value} if has_numbers(value) else {}
    fields = getattr(value, "_fields", None) or getattr(type(value), "__dataclass_fields__", None)
    items: Any = ()
    if isinstance(value, Mapping):
        items = ((str(name), item) for name, item in value.items())
    elif fields:
        items = ((name, getattr(value, name)) for name in fields)
    elif isinstance(value, (list, tuple)):
        items = enumerate(value)
    found = (outputs_in(item, (*path, step), convert) for step, item in items)
    return {at: tensor for part in found for at, tensor in part.items()}


def counterparts(old: Outputs, new: Outputs) -> dict[Path, Path]:
    """Pair the new model's outputs with the old one's: by name, and the others by position.

    Either may return more than the other, such as a pooled state or attention maps.
    """
    named = {at: at for at in new if at in old and any(isinstance(step, str) for step in at)}
    others = zip(*([at for at in side if at not in named] for side in (new, old)))
    return named | {a: b for a, b in others if new[a].squeeze().shape == old[b].squeeze().shape}


def difference(old: Outputs, new: Outputs, mask: torch.Tensor | None = None) -> Difference:
    """What a model returns for the padding that `mask` marks means nothing."""
    pairs, found = counterparts(old, new), []
    # The first output is the one that people use.
    if next(iter(new), None) not in pairs and next(iter(old), None) not in pairs.values():
        return Difference(inf, 1.0)
    for in_new, in_old in pairs.items():
        wanted, given = old[in_old].squeeze(), new[in_new].squeeze()
        if wanted.shape != given.shape:
            return Difference(inf, 1.0)
        if mask is not None and wanted.shape[: mask.dim()] == mask.shape:
            wanted, given = wanted[mask.bool()], given[mask.bool()]
        found.append(_between(wanted, given))
    return max(found, key=lambda item: item.share)


def weights_behind(outputs: list[torch.Tensor]) -> set[int]:
    """Return the ids of the parameters from which outputs with gradients were computed."""
    seen, pending = set(), [tensor.grad_fn for tensor in outputs]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


def _between(old: torch.Tensor, new: torch.Tensor) -> Difference:
    old, new = (t.squeeze() if t.is_complex() else t.squeeze().float() for t in (old, new))
    # Equal infinities are masked logits. NaN equals nothing.
    gap = torch.where(old == new, torch.zeros_like(old), old - new).abs().nan_to_num(inf, inf)
    sizes = old.abs().nan_to_num(0.0, 0.0)
    return Difference(float(gap.max()), float(sizes.masked_fill(sizes > 1e30, 0.0).max()))
