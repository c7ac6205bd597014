"""Relates an optimizer's state to the parameters that it belongs to."""

import re
from typing import NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import Checkpoint, Optimizer, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex, ModelTensor

_STATE_PATH = re.compile(r"(?:(.*)/)?state/([^/]+)", re.S)


class StateEntry(NamedTuple):
    optimizer: str
    parameter_id: str


def optimizer_state(checkpoint: Checkpoint) -> dict[Tensor, StateEntry]:
    declared = {optimizer.path for optimizer in checkpoint.optimizers}
    entries = {}
    for path in checkpoint.groups:
        found = _STATE_PATH.fullmatch(path)
        if found and ((found[1] or "") in declared or found[2].removeprefix("#").isdecimal()):
            entries[path] = StateEntry(found[1] or "", found[2])
    if not entries:
        return {}
    return {
        t: entries[t.group]
        for t in checkpoint.tensors
        if t.group is not None and t.group in entries
    }


def parameters_of(model: ModelIndex) -> list[ModelTensor]:
    """Return what `model.parameters()` yields, in its order."""
    return [t for t in model.tensors.values() if t.parameter and t.tied_to is None]


def by_position(optimizer: Optimizer, model: ModelIndex) -> dict[str, ModelTensor] | None:
    """Return the parameter that loading gives each id to, if the optimizer is over all of them."""
    if len(optimizer.groups) != 1:
        return None
    everything = parameters_of(model)
    for parameters in (everything, [parameter for parameter in everything if parameter.trainable]):
        if len(parameters) == len(optimizer.groups[0]):
            return dict(zip(optimizer.groups[0], parameters, strict=True))
    return None


def parameter_strides(checkpoint: Checkpoint, model: ModelIndex) -> dict[Tensor, Dims]:
    """Return the stride of each state tensor's parameter, where that can be told."""
    owners: dict[str, dict[str, ModelTensor]] = {}
    for optimizer in checkpoint.optimizers:
        named = {i: model.tensors[n] for i, n in optimizer.names.items() if n in model.tensors}
        owners[optimizer.path] = named or by_position(optimizer, model) or {}
    by_shape: dict[Dims | None, set[Dims | None]] = {}
    for parameter in parameters_of(model):
        by_shape.setdefault(parameter.shape, set()).add(parameter.stride)
    strides = {}
    for tensor, entry in optimizer_state(checkpoint).items():
        shape = tensor.view.shape
        owner = owners.get(entry.optimizer, {}).get(entry.parameter_id)
        owner = owner or model.tensors.get(entry.parameter_id)
        options = {owner.stride} if owner and owner.shape == shape else by_shape.get(shape, set())
        stride = next(iter(options)) if len(options) == 1 else None
        if stride is not None and layout.is_dense(shape, stride):
            strides[tensor] = stride
    return strides
