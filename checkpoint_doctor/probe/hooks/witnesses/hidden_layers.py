"""A layer that a loaded model keeps in a plain list or dict, and that predicts as initialised."""

from __future__ import annotations

from torch import nn

from ...tensors import layers_in
from ...unregistered import layers_held_by
from ..events import Stack
from ..first_calls import FirstCall, FirstCalls
from ..initialisers import Initial
from ..models import ByModule
from ..watch import Watch
from .interface import testify


class _Hidden(ByModule[tuple[str, str, Stack]]):
    """Each such layer, with the attribute that holds it, its model's file and the load's lines."""


def into_torch(watch: Watch, _: object) -> None:
    watch.part(FirstCalls).listeners.append(_called)


def _called(watch: Watch, call: FirstCall) -> None:
    hidden = watch.part(_Hidden)
    if call.is_the_first and call.path and not call.layer.training:
        registered = set(map(id, layers_in(call.layer)))
        for attribute, layer in layers_held_by(call.layer):
            if id(layer) not in registered:
                hidden.put(layer, (attribute, call.path, call.loaded_at))
    if (found := hidden.get(call.layer)) and _is_as_initialised(watch, call.layer):
        attribute, path, stack = found
        testify(watch, "hidden-layer", path, stack, unless_it_trains=True, attribute=attribute)


def _is_as_initialised(watch: Watch, module: nn.Module) -> bool:
    """A frozen one may be random by design."""
    every = (parameter for layer in layers_in(module) for parameter in layer._parameters.values())
    trainable = (
        parameter for parameter in every if parameter is not None and parameter.requires_grad
    )
    return any(map(watch.part(Initial).stack_of, trainable))
