"""A loaded model that predicts in training mode, where the program has not set the mode."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from ...tensors import layers_in
from .. import lines
from ..events import Stack
from ..first_calls import FirstCall, FirstCalls
from ..models import ByModule
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify
from .pictures import is_a_picture


class _Unset(ByModule[tuple[str, Stack]]):
    """Each loaded layer whose mode the program has not set, with the file and the load's lines."""


class _Input:
    is_a_picture = False


def into_torch(watch: Watch, _: object) -> None:
    wrap(watch, nn.Module, "train", _mode_is_set)
    watch.part(FirstCalls).listeners.append(_called)


def _mode_is_set(watch: Watch, call: Call) -> Iterator[None]:
    # It calls itself for each layer.
    call.as_a_whole = True
    unset = watch.part(_Unset)
    for layer in layers_in(call.args[0]) if unset else ():
        unset.discard(layer)
    yield


def follow(watch: Watch, model: nn.Module, path: str) -> None:
    stack = lines.stack()
    for layer in filter(_depends_on_the_mode, layers_in(model)):
        watch.part(_Unset).put(layer, (path, stack))


def _depends_on_the_mode(layer: nn.Module) -> bool:
    if isinstance(layer, _DropoutNd):
        return layer.training and layer.p > 0
    return isinstance(layer, _BatchNorm) and layer.training and layer.track_running_stats


def _called(watch: Watch, call: FirstCall) -> None:
    unset = watch.part(_Unset)
    if unset and call.is_the_first:
        watch.part(_Input).is_a_picture = any(map(is_a_picture, call.arguments))
    if (load := unset.get(call.layer)) is None or not call.layer.training:
        return
    same = [other for other, its in unset.items() if its == load]
    for other in same:
        unset.discard(other)
    testify(
        watch,
        "in-training-mode",
        *load,
        unless_it_trains=True,
        kinds=sorted({type(other).__name__ for other in same}),
        # With gradients and a made-up input, it may only be a test of shapes.
        predicts=not torch.is_grad_enabled() or watch.part(_Input).is_a_picture,
    )
