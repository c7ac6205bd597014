"""Turns a module into the index of its state dict."""

from collections.abc import Hashable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.matching.names import unwrapped
from checkpoint_doctor.model.torch_side.origins import origin_of
from checkpoint_doctor.model.torch_side.tensors import (
    dtype_of,
    identity,
    is_strided,
    memory_of,
    slots,
)


def describe(model: nn.Module, label: str) -> ModelIndex:
    # Wrappers such as activation checkpointing take their own segment out of the keys.
    owners = {unwrapped(name): (module, leaf) for name, module, _, leaf in slots(model)}
    state = model.state_dict(keep_vars=True)
    first_names: dict[Hashable, str] = {}
    views, tensors = _views_of_others(state), {}
    for name, tensor in state.items():
        if not isinstance(tensor, torch.Tensor):
            continue
        module, leaf = owners.get(unwrapped(name), (model, ""))
        first = first_names.setdefault(identity(tensor), name)
        is_parameter = isinstance(tensor, nn.Parameter)
        location, code = origin_of(module, leaf, tensor)
        within, offset = views.get(name, (None, 0))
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
            within=within,
            offset=offset,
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


def _views_of_others(state: dict[str, object]) -> dict[str, tuple[str, int]]:
    """Return the host and offset of each tensor that lies in the largest one of its storage."""
    by_memory: dict[Hashable, dict[str, torch.Tensor]] = {}
    for name, tensor in state.items():
        if isinstance(tensor, torch.Tensor) and is_strided(tensor) and tensor.numel():
            reading = (tensor.dtype, tensor.is_conj(), tensor.is_neg())
            by_memory.setdefault((memory_of(tensor), reading), {})[name] = tensor
    views = {}
    for sharers in (group for group in by_memory.values() if len(group) > 1):
        dense = {n: t for n, t in sharers.items() if layout.is_dense(tuple(t.shape), t.stride())}
        if not dense:
            continue
        host_name, host = max(dense.items(), key=lambda i: (i[1].numel(), i[1].is_contiguous()))
        for name, tensor in sharers.items():
            offset = int(tensor.storage_offset() - host.storage_offset())
            room = host.numel() - layout.span(tuple(tensor.shape), tensor.stride())
            if 0 <= offset <= room and identity(tensor) != identity(host):
                views[name] = host_name, offset
    return views
