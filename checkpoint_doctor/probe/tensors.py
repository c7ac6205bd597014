"""Small facts about live tensors."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Optional

import torch
from torch import nn
from torch.nn.parameter import is_lazy

Table = dict[str, Optional[torch.Tensor]]


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def shape_of(tensor: torch.Tensor) -> tuple[int, ...] | None:
    return None if is_lazy(tensor) or tensor.is_nested else tuple(tensor.shape)


def is_strided(tensor: torch.Tensor) -> bool:
    return not is_lazy(tensor) and tensor.layout is torch.strided and not tensor.is_nested


def has_plain_values(tensor: torch.Tensor) -> bool:
    return is_strided(tensor) and not tensor.is_meta and not tensor.is_quantized


def storage_of(tensor: torch.Tensor) -> Any:
    """torch 1.13 has no untyped storages."""
    storage: Any = getattr(torch.Tensor, "untyped_storage", torch.Tensor.storage)
    return storage(tensor)


def memory_of(tensor: torch.Tensor) -> int:
    """Identify a tensor's storage. Addresses will not do: on the meta device, all are 0."""
    try:
        return int(storage_of(tensor)._cdata) if is_strided(tensor) else id(tensor)
    except (RuntimeError, NotImplementedError):
        return id(tensor)


def identity(tensor: torch.Tensor) -> Hashable:
    """Return what tied tensors have in common."""
    if not is_strided(tensor) or not tensor.numel():
        return id(tensor)
    view = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype)
    return memory_of(tensor), *view, tensor.is_conj(), tensor.is_neg()


def first_names(state: Mapping[str, object]) -> dict[str, str]:
    """Map each tensor's name to the first name of its tie, which is its own if it is not tied."""
    firsts: dict[Hashable, str] = {}
    return {
        name: firsts.setdefault(identity(tensor), name)
        for name, tensor in state.items()
        if isinstance(tensor, torch.Tensor)
    }


def dense_copy(tensor: torch.Tensor, device: torch.device | None = None) -> torch.Tensor:
    return tensor.detach().to(
        device or tensor.device, memory_format=torch.contiguous_format, copy=True
    )


def raw_bytes(tensor: torch.Tensor) -> memoryview:
    dense = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
    size_bytes = dense.numel() * dense.element_size()
    memory: Any = (ctypes.c_ubyte * size_bytes).from_address(dense.data_ptr())
    # The view must keep the tensor alive.
    memory.owner = dense
    return memoryview(memory) if size_bytes else memoryview(b"")


def layers_in(model: nn.Module) -> list[nn.Module]:
    """Methods are taken from the class: a model may have its own `modules` or `parameters`."""
    return list(nn.Module.modules(model))


def parameters_in(model: nn.Module, recurse: bool = True) -> dict[str, torch.Tensor]:
    return dict(nn.Module.named_parameters(model, recurse=recurse))


def has_children(layer: nn.Module) -> bool:
    return any(child is not None for child in layer._modules.values())


def slots(model: nn.Module) -> Iterator[tuple[str, nn.Module, Table, str]]:
    """Yield each parameter's and buffer's name, with the module, table and entry that hold it."""
    for path, module in model.named_modules(remove_duplicate=False):
        tables: tuple[Table, Table] = (module._parameters, module._buffers)
        for table in tables:
            for leaf in list(table.keys()):
                yield f"{path}.{leaf}" if path else leaf, module, table, leaf


def all_tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return every parameter and buffer under each of its names, non-persistent ones too."""
    return {name: t for name, _, table, leaf in slots(model) if (t := table[leaf]) is not None}
