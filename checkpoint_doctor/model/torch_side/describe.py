"""Turns a module into the index of its state dict."""

from collections.abc import Hashable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.fit.names import unwrapped
from checkpoint_doctor.model.torch_side.origins import origin_of
from checkpoint_doctor.model.torch_side.tensors import dtype_of, identity, is_strided, slots


def describe(model: nn.Module, label: str) -> ModelIndex:
    # Wrappers such as activation checkpointing take their own segment out of the keys.
    owners = {unwrapped(name): (module, leaf) for name, module, _, leaf in slots(model)}
    state = model.state_dict(keep_vars=True)
    first_names: dict[Hashable, str] = {}
    tensors = {}
    for name, tensor in state.items():
        if not isinstance(tensor, torch.Tensor):
            continue
        module, leaf = owners.get(unwrapped(name), (model, ""))
        first = first_names.setdefault(identity(tensor), name)
        is_parameter = isinstance(tensor, nn.Parameter)
        location, code = origin_of(module, leaf)
        tensors[name] = ModelTensor(
            name,
            dtype_of(tensor),
            None if is_lazy(tensor) or tensor.is_nested else tuple(tensor.shape),
            tensor.stride() if is_strided(tensor) else None,
            tied_to=first if first != name else None,
            parameter=is_parameter,
            trainable=is_parameter and tensor.requires_grad,
            owner=type(module).__name__,
            counts_batches=leaf == "num_batches_tracked" and getattr(module, "momentum", 0) is None,
            location=location,
            code=code,
        )
    non_persistent = frozenset(
        name
        for name, module, table, leaf in slots(model)
        if leaf in module._non_persistent_buffers_set and table[leaf] is not None
    )
    lazy = any(tensor.shape is None for tensor in tensors.values())
    notes = ("Lazy modules have no shapes yet, so theirs were not compared.",) * lazy
    others = tuple(name for name in state if name not in tensors)
    return ModelIndex(label, tensors, non_persistent, others, notes=notes)
