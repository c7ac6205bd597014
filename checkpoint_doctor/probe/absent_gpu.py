"""Remembers which tensors would be on a GPU, if a model that asks for one had got it.

It decides whether `nn.Parameter(...).cuda()` is still a Parameter: torch returns the Parameter
itself if that is on the GPU already, and otherwise a plain copy, which no module registers.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .tensors import is_strided, memory_of, storage_of


class AbsentGpu:
    def __init__(self) -> None:
        # A weak reference lets the values go, and keeps another storage from taking the identity.
        self._storages: dict[int, StorageWeakRef] = {}
        # Set by `torch.set_default_tensor_type`.
        self.is_default = False

    def holds(self, value: object) -> bool:
        """Tell whether a tensor, or one in a list or tuple, would be on the GPU."""
        if not self._storages and not self.is_default:
            return False
        if isinstance(value, (list, tuple)):
            return any(map(self.holds, value))
        return isinstance(value, torch.Tensor) and (
            self.is_default or memory_of(value) in self._storages
        )

    def add(self, value: Any) -> None:
        for item in value if isinstance(value, (list, tuple)) else (value,):
            # A subclass may have no storage, and its own code would run if it were asked.
            if type(item) in (torch.Tensor, torch.nn.Parameter) and is_strided(item):
                self._storages[memory_of(item)] = StorageWeakRef(storage_of(item))  # type: ignore[no-untyped-call]


# One for the process, since a tensor that is made on import outlives each build.
GPU = AbsentGpu()
