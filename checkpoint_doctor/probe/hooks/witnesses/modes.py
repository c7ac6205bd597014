"""Notices a loaded model that is run in training mode, where the program has not set the mode."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from . import lines
from .events import Stack
from .first_calls import FirstCalls
from .models import ByModule, layers_of
from .watch import Watch
from .wrapping import Call, wrap


class _Unset(ByModule[tuple[str, Stack]]):
    """Each loaded layer whose mode the program has not set, with the file and the load's lines."""


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, nn.Module, "train", _mode_is_set)
    watch.part(FirstCalls).listeners.append(_called)


def _mode_is_set(watch: Watch, call: Call) -> Iterator[None]:
    unset = watch.part(_Unset)
    for layer in layers_of(call.args[0]) if unset else ():
        unset.discard(layer)
    yield


def follow(watch: Watch, model: nn.Module, path: str) -> None:
    stack = lines.stack()
    for layer in filter(_depends_on_the_mode, layers_of(model)):
        watch.part(_Unset).put(layer, (path, stack))


def _depends_on_the_mode(layer: nn.Module) -> bool:
    if isinstance(layer, _DropoutNd):
        return layer.training and layer.p > 0
    return isinstance(layer, _BatchNorm) and layer.training and layer.track_running_stats


def _called(watch: Watch, layer: nn.Module, _: tuple[Any, ...]) -> None:
    unset = watch.part(_Unset)
    if (load := unset.get(layer)) is not None and layer.training:
        same = [other for other, its in unset.items() if its == load]
        for other in same:
            unset.discard(other)
        facts = {"kinds": sorted({type(other).__name__ for other in same})}
        watch.tell("mode", path=load[0], stack=load[1], infers=not torch.is_grad_enabled(), **facts)
