"""Calls listeners before each step of any optimizer, and names torch's classes for training."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim import lr_scheduler

from .methods import never_compile
from .watch import Watch
from .wrapping import Call, wrap

# Both have another name in torch 1.13.
SCALER: Any = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
SCHEDULER: Any = getattr(lr_scheduler, "LRScheduler", None) or lr_scheduler._LRScheduler


def parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


class _Listeners(list[Callable[[Any], object]]):
    def __call__(self, watch: Watch, optimizer: Any) -> None:
        for listener in self:
            watch.safely(listener, optimizer)


def on_each_step(watch: Watch, listener: Callable[[Any], object]) -> None:
    listeners = watch.part(_Listeners)
    listeners.append(listener)
    if len(listeners) > 1:
        return
    # torch.optim hides its modules.
    register = getattr(
        sys.modules["torch.optim.optimizer"], "register_optimizer_step_pre_hook", None
    )
    if register is None:
        # torch 1.13 has no such hook, and no compiler that a wrapper could upset.
        for kind in (value for value in vars(torch.optim).values() if isinstance(value, type)):
            wrap(watch, kind, "step", _step)
        return
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def before(optimizer: Any, *_: object) -> None:
        if not is_compiling():
            listeners(watch, optimizer)

    never_compile(before)
    watch.undo.append(register(before).remove)


def _step(watch: Watch, call: Call) -> Iterator[None]:
    watch.part(_Listeners)(watch, call.args[0])
    yield
