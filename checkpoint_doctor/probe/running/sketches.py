"""A tensor as a few numbers, from which its distance to another can be estimated.

Stored references hold these, so nothing here may change without a new version of that file.
"""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from ..tensors import raw_bytes
from .marks import comparable

# Primes, so that one channel's values are spread over all the sums.
FINE, COARSE = 4093, 31
_BLOCK = FINE * COARSE
# What masks are filled with. Beside these, all else would look equal.
_FILLS = (-65504.0, *(-(10.0**power) for power in range(4, 31)))


def uniform(seed: str, count: int) -> torch.Tensor:
    """Return numbers between 0 and 1. torch's own generator may change with its version."""
    data = bytearray(hashlib.shake_128(seed.encode()).digest(4 * count))
    return (torch.frombuffer(data, dtype=torch.int32).double() + 2**31 + 0.5) / 2**32


@cache
def _signs() -> torch.Tensor:
    return (uniform("signs", _BLOCK) - 0.5).sign()


def sketch_of(tensor: torch.Tensor, width: int) -> dict[str, Any]:
    """Up to `width` values are kept. More get fixed random signs and go into `width` sums."""
    sums, faults = torch.zeros(width, dtype=torch.float64, device="cpu"), 0
    for at, block in enumerate(torch.split(tensor.detach().reshape(-1), _BLOCK)):
        plain = (block.abs() if block.is_complex() else block).float().cpu()
        faults += int((~(plain < float("inf"))).sum())
        values = comparable(plain)
        if values.min() <= -1e4:
            values = values.masked_fill(torch.isin(values, values.new_tensor(_FILLS)), 0.0)
        if tensor.numel() <= width:
            sums = values.double()
        else:
            signed = values * _signs().roll(at)[: len(values)]
            sums += functional.pad(signed, (0, -len(values) % width)).view(-1, width).sum(0)
    data = base64.b64encode(raw_bytes(sums.float().nan_to_num())).decode()
    return {"shape": list(tensor.shape), "faults": faults, "values": data}
