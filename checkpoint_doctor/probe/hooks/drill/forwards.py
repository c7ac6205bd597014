"""Notes what each forward pass begins with, and which passes are then trained on."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from ..first_calls import FirstCalls
from ..layer_calls import on_each_call
from ..samples import is_traced
from ..watch import Watch
from .digests import digest, random_states, tensors_of


@dataclass
class Forward:
    number: int
    batch: list[str]
    random: dict[str, str]
    # By a layer's id and the buffer's name. They are taken as the layer is called: by then
    # DistributedDataParallel has sent them round, and the layer has not yet changed them.
    buffers: dict[tuple[int, str], str] = field(default_factory=dict)


class Forwards:
    """A pass counts once a gradient reaches its output, which leaves out validation."""

    def __init__(self) -> None:
        self.count = 0
        # Both since the last step.
        self.trained: dict[int, Forward] = {}
        self.called: set[int] = set()
        self._outermost: int | None = None
        self._running: Forward | None = None

    def before(self, layer: nn.Module, given: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if is_traced() or threading.current_thread() is not threading.main_thread():
            return
        self.called.add(id(layer))
        if self._outermost is None and torch.is_grad_enabled():
            inputs = tensors_of((given, keywords)).values()
            batch = sorted(digest(tensor) for tensor in inputs if tensor.grad_fn is None)
            self.count += 1
            self._outermost, self._running = id(layer), Forward(self.count, batch, random_states())
        if self._running is not None:
            for name, buffer in layer._buffers.items():
                if name not in layer._non_persistent_buffers_set:
                    self._running.buffers.setdefault((id(layer), name), digest(buffer))

    def after(self, layer: nn.Module, output: object) -> None:
        if self._outermost != id(layer) or (forward := self._running) is None:
            return
        self._outermost = self._running = None

        def reached(_: object) -> None:
            self.trained[forward.number] = forward

        for tensor in tensors_of(output).values():
            if tensor.grad_fn is not None:
                tensor.register_hook(reached)  # type: ignore[no-untyped-call]

    def take(self) -> tuple[list[Forward], set[int]]:
        taken = [self.trained[number] for number in sorted(self.trained)], self.called
        # A pass that failed has had no `after`.
        self.trained, self.called, self._outermost, self._running = {}, set(), None, None
        return taken


def follow(watch: Watch) -> None:
    forwards = watch.part(Forwards)
    watch.part(FirstCalls).until_compiled += on_each_call(watch, forwards.before, forwards.after)
