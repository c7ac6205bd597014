"""Remembers the random values that tensors are initialised with, and the lines that do it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from . import lines
from .events import Line, Stack
from .methods import wrap_method
from .samples import Sample, is_constant, is_traced, sample_of, with_casts
from .watch import Watch
from .wrapping import Call, wrap

# These go on to change what they have drawn.
_FUNCTIONS = ("orthogonal_", "_no_grad_trunc_normal_")
# `weight.data` is a plain tensor, and so is the noise that a loop draws at every step.
_MOST_PLAIN_TENSORS_FOR_A_LINE = 1000
_MOST_REMEMBERED = 400_000


class Initial:
    def __init__(self) -> None:
        self.stacks: dict[Sample, Stack] = {}
        self._callers = lines.Callers()
        self._counts: Counter[Line] = Counter()

    def record(self, tensor: torch.Tensor, _: object = None) -> None:
        if type(tensor) is not nn.Parameter:
            line = self._callers.nearest()
            self._counts[line] += 1
            if self._counts[line] > _MOST_PLAIN_TENSORS_FOR_A_LINE:
                return
        if len(self.stacks) > _MOST_REMEMBERED or is_traced():
            return
        if (sample := sample_of(tensor)) and not is_constant(sample):
            self.stacks.update(dict.fromkeys(with_casts(sample), lines.stack()))

    def stack_of(self, tensor: torch.Tensor) -> Stack:
        return self.stacks.get(sample_of(tensor) or (), [])


def into_torch(watch: Watch, _: object) -> None:
    initial = watch.part(Initial)
    for name in ("uniform_", "normal_"):
        wrap_method(watch, name, after=initial.record)
    for name in _FUNCTIONS:
        wrap(watch, nn.init, name, partial(_initialise, initial))


def _initialise(initial: Initial, watch: Watch, call: Call) -> Iterator[None]:
    yield
    if call.error is None:
        initial.record(call.result)
