"""Describes a module's state dict as plain data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import torch
from torch import nn

from .origins import origin_of
from .tensors import dtype_name, first_names, is_strided, memory_of, shape_of, slots
from .unregistered import unregistered_in


def describe(model: nn.Module) -> dict[str, Any]:
    owners: dict[object, tuple[nn.Module, str]] = {}
    non_persistent = []
    for name, module, table, leaf in slots(model):
        # Wrappers such as activation checkpointing take their own segment out of the keys.
        owners[name] = owners[id(table[leaf])] = module, leaf
        if leaf in module._non_persistent_buffers_set and table[leaf] is not None:
            non_persistent.append(name)
    state = model.state_dict(keep_vars=True)
    rows = {}
    for name, first in first_names(state).items():
        tensor = state[name]
        module, leaf = owners.get(name, owners.get(id(tensor), (model, "")))
        rows[name] = {**_row(tensor, module, leaf), "tied_to": None if first == name else first}
    return {
        "tensors": rows,
        "non_persistent": non_persistent,
        "other_keys": [name for name in state if name not in rows],
        "unregistered": list(unregistered_in(model)),
        "sharers": _sharers(state),
    }


def _row(tensor: torch.Tensor, module: nn.Module, leaf: str) -> dict[str, Any]:
    is_parameter = isinstance(tensor, nn.Parameter)
    location, code = origin_of(module, leaf, tensor)
    return {
        "dtype": dtype_name(tensor),
        "shape": shape_of(tensor),
        "stride": tensor.stride() if is_strided(tensor) else None,
        "parameter": is_parameter,
        "trainable": is_parameter and tensor.requires_grad,
        "owner": type(module).__name__,
        "counts_batches": leaf == "num_batches_tracked" and getattr(module, "momentum", 0) is None,
        "location": location,
        "code": code,
    }


def _sharers(state: dict[str, object]) -> list[dict[str, int]]:
    """Return the offset of each tensor, for each storage that several read in the same way."""
    by_memory: dict[Hashable, dict[str, int]] = {}
    for name, tensor in state.items():
        if isinstance(tensor, torch.Tensor) and is_strided(tensor) and tensor.numel():
            reading = (memory_of(tensor), tensor.dtype, tensor.is_conj(), tensor.is_neg())
            by_memory.setdefault(reading, {})[name] = int(tensor.storage_offset())
    return [offsets for offsets in by_memory.values() if len(offsets) > 1]
