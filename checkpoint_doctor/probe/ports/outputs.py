"""Compares what two models return."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import torch

from ..running.marks import has_numbers


class Difference(NamedTuple):
    """Of the output that is worst, beside the largest value in it. Infinite if none compares."""

    largest: float
    scale: float

    @property
    def share(self) -> float:
        return self.largest / self.scale if self.scale else inf if self.largest else 0.0

    def within(self, tolerance: float) -> bool:
        return self.share <= tolerance


def difference(old: list[torch.Tensor], new: list[torch.Tensor]) -> Difference:
    """Either model may return more than the other, such as a pooled state or attention maps."""
    nearest = []
    for tensor in filter(has_numbers, new):
        shape = tensor.squeeze().shape
        found = [_between(o, tensor) for o in old if has_numbers(o) and o.squeeze().shape == shape]
        nearest += [min(found, key=lambda item: item.share)] if found else []
        # The first output is the one that people use.
        if not nearest:
            break
    return max(nearest, key=lambda item: item.share, default=Difference(inf, 1.0))


def _between(old: torch.Tensor, new: torch.Tensor) -> Difference:
    old, new = (t.squeeze() if t.is_complex() else t.squeeze().float() for t in (old, new))
    # Equal infinities are masked logits. NaN equals nothing.
    gap = torch.where(old == new, torch.zeros_like(old), old - new).abs().nan_to_num(inf, inf)
    sizes = old.abs().nan_to_num(0.0, 0.0)
    return Difference(float(gap.max()), float(sizes.masked_fill(sizes > 1e30, 0.0).max()))
