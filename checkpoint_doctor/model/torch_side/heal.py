"""Gives expanded and non-contiguous tensors dense memory of their own."""

import copy
from collections.abc import Callable, Hashable, Mapping, MutableMapping
from typing import Any, TypeVar

import torch
from torch import nn

from checkpoint_doctor.core import layout
from checkpoint_doctor.probe.tensors import all_tensors, dense_copy, identity, is_strided, memory_of

_Target = TypeVar("_Target")


def heal(model: _Target) -> _Target:
    """Make every parameter and buffer of a module contiguous, in place, and return the module.

    Ties, devices and the identity of Parameters are kept, so a tensor that is tied to another's
    transpose stays as it is. Heal before an optimizer has state, which keeps the old layout.

    Given a tensor, or a dict, list or tuple of tensors, return a healed copy instead; tensors
    that need nothing are shared with it.
    """
    if isinstance(model, nn.Module):
        spans = {
            _span(t) for t in all_tensors(model).values() if is_strided(t) and t.is_contiguous()
        }
        heal_in_place(
            model, lambda t: _needs_healing(t) and (is_expanded(t) or _span(t) not in spans)
        )
        return model
    healed: _Target = _healed_copy(model, {})
    return healed


def _needs_healing(tensor: torch.Tensor) -> bool:
    return is_strided(tensor) and not tensor.is_contiguous()


def _span(tensor: torch.Tensor) -> Hashable:
    """Return what a tensor and its transpose have in common."""
    return memory_of(tensor), tensor.storage_offset(), tensor.numel()


def is_expanded(tensor: torch.Tensor) -> bool:
    return is_strided(tensor) and layout.overlaps(tuple(tensor.shape), tensor.stride())


def heal_in_place(model: nn.Module, wanted: Callable[[torch.Tensor], bool]) -> None:
    ties: dict[Hashable, list[torch.Tensor]] = {}
    for tensor in filter(wanted, all_tensors(model).values()):
        ties.setdefault(identity(tensor), []).append(tensor)
    for tied in ties.values():
        # Under the caller's inference mode, the copy could never be trained.
        with torch.inference_mode(tied[0].is_inference()):
            dense = dense_copy(tied[0])
        for tensor in tied:
            tensor.data = dense
            # A fused optimizer needs a gradient to be laid out like its parameter.
            if tensor.is_leaf and tensor.grad is not None and _needs_healing(tensor.grad):
                tensor.grad = dense_copy(tensor.grad)


def _healed_copy(value: Any, done: dict[Hashable, torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        if _needs_healing(value) and identity(value) not in done:
            dense = value.contiguous()
            is_parameter = isinstance(value, nn.Parameter)
            done[identity(value)] = (
                nn.Parameter(dense.detach(), value.requires_grad) if is_parameter else dense
            )
        return done.get(identity(value), value)
    if isinstance(value, Mapping):
        # A shallow copy keeps the class, and a state dict's `_metadata`.
        result = copy.copy(value) if isinstance(value, MutableMapping) else {}
        for key, item in list(value.items()):
            result[key] = _healed_copy(item, done)
        return result
    if isinstance(value, list | tuple):
        items = [_healed_copy(item, done) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value
