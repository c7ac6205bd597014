"""Knows a tensor again by a few of its values. Nothing is copied, whatever its size."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from .outline import form_of

# A tensor's number of elements, and then its values at fixed places.
Sample = tuple[float, ...]
_PLACES = 12
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_CASTS = (torch.float32, torch.bfloat16, torch.float16)


def is_traced() -> bool:
    """A tracer would record each question to a tensor, and may have no values to give."""
    native: Any = torch._C
    return bool(native._get_tracing_state() or native._len_torch_dispatch_stack())


def plainly() -> Any:
    """Return a context in which the program's own modes, such as a default device, are off."""
    return torch._C.DisableTorchFunction()


@functools.lru_cache(maxsize=1024)
def _index(shape: tuple[int, ...]) -> tuple[list[int], ...]:
    """The places count in row-major order, so a reshape keeps them."""
    places = [int(n * _GOLDEN_RATIO % 1 * math.prod(shape)) for n in range(1, _PLACES + 1)]
    strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return tuple([place // step % size for place in places] for size, step in zip(shape, strides))


def sample_of(tensor: torch.Tensor) -> Sample | None:
    """Return None for what has no plain values, such as a sharded or quantized tensor."""
    if form_of(tensor) != "dense" or tensor.is_complex() or tensor.element_size() == 1:
        return None
    with plainly():
        if not tensor.numel():
            return None
        values = tensor.detach() if tensor.dim() else tensor.detach()[None]
        return (tensor.numel(), *values[_index(tuple(values.shape))].tolist())


def with_casts(sample: Sample) -> set[Sample]:
    """Return the sample, and what it becomes in each dtype that a model may have."""
    with plainly():
        values = torch.tensor(sample[1:], dtype=torch.float64, device="cpu")
        return {sample, *((sample[0], *values.to(dtype).tolist()) for dtype in _CASTS)}


def is_constant(sample: Sample) -> bool:
    """Zeros and ones are in every file and every new model, so they show no origin."""
    return len(set(sample[1:])) == 1 and (sample[0] > 1 or sample[1] in (0, 1))
