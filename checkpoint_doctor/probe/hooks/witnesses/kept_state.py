"""A state dict that is kept as the best, and that shares its memory with the live weights."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from ...tensors import memory_of
from .. import lines
from ..events import Stack
from ..steps import on_each_step
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify


class _Taken:
    def __init__(self) -> None:
        self.steps = 0
        # By a state dict's identity: the steps before it was taken, and the lines that took it.
        self.states: dict[int, tuple[weakref.ref[Any], int, Stack]] = {}


def into_torch(watch: Watch, _: object) -> None:
    taken = watch.part(_Taken)

    def count(_: object) -> None:
        taken.steps += 1

    on_each_step(watch, count)
    wrap(watch, nn.Module, "state_dict", _take)
    wrap(watch, nn.Module, "load_state_dict", _load)


def _take(watch: Watch, call: Call) -> Iterator[None]:
    yield
    taken, key = watch.part(_Taken), id(call.result)
    if taken.steps and type(call.result) is OrderedDict:
        reference = weakref.ref(call.result, lambda _: taken.states.pop(key, None))
        taken.states[key] = reference, taken.steps, lines.stack()


def _load(watch: Watch, call: Call) -> Iterator[None]:
    taken, state = watch.part(_Taken), call.argument(1, "state_dict")
    _, steps, stack = taken.states.get(id(state), (None, taken.steps, []))
    if steps < taken.steps:
        pairs = [(state.get(name), p) for name, p in nn.Module.named_parameters(call.args[0])]
        if pairs and all(
            isinstance(a, torch.Tensor) and memory_of(a) == memory_of(b) for a, b in pairs
        ):
            testify(
                watch, "kept-without-a-copy", None, stack, lines.stack(), steps=taken.steps - steps
            )
    yield
