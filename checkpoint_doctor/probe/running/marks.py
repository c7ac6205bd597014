"""A few numbers by which a tensor's values can be recognised, in any shape and any order."""

from __future__ import annotations

from typing import NamedTuple

import torch

from ..tensors import has_plain_values

_MOST_SORTED = 1 << 15
_SAMPLES = 64


class Mark(NamedTuple):
    size: int
    largest: float
    samples: tuple[float, ...]

    @property
    def is_varied(self) -> bool:
        """A constant, such as a recurrent layer's first state, would match in many places."""
        return bool(self.samples) and min(self.samples) != max(self.samples)

    def matches(self, other: Mark, tolerance: float) -> bool:
        most = tolerance * self.largest
        return (
            self.size == other.size
            and abs(self.largest - other.largest) <= most
            and all(abs(a - b) <= most for a, b in zip(self.samples, other.samples))
        )


def has_numbers(tensor: torch.Tensor) -> bool:
    return has_plain_values(tensor) and tensor.numel() > 0


def comparable(tensor: torch.Tensor) -> torch.Tensor:
    """Return flat float32 values, with 0 in place of NaN and of what masks are filled with."""
    flat = (tensor.abs() if tensor.is_complex() else tensor).detach().reshape(-1).float()
    # Masks hold infinities, or the lowest number, beside which all else would look equal.
    flat = flat.nan_to_num(0.0, 0.0, 0.0)
    return flat.masked_fill_(flat < -1e30, 0.0)


def mark_of(tensor: torch.Tensor) -> Mark:
    if not has_numbers(tensor):
        return Mark(0, 0.0, ())
    flat, size = comparable(tensor), tensor.numel()
    if size <= _MOST_SORTED:
        places = torch.linspace(0, size - 1, min(size, _SAMPLES), device=flat.device).long()
        samples = flat.sort().values[places].tolist()
    else:
        # Sorting would take longer than the layer did.
        ends = (flat.topk(_SAMPLES // 2, largest=top).values for top in (True, False))
        samples = torch.cat([*ends, flat.mean()[None], flat.abs().mean()[None]]).tolist()
    return Mark(size, max(map(abs, samples)), tuple(samples))
