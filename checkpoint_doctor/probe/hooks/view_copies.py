"""A copy that stands in for an impossible view, and stays in step with its base as a view would."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from ..tensors import memory_of
from .outline import tensors_among


@dataclass
class _Link:
    base: torch.Tensor
    copy: torch.Tensor
    base_version: int
    on_write: Callable[[], object]

    def refresh(self) -> None:
        if _version(self.base) != self.base_version:
            self.copy.copy_(self.base)
            self.base_version = _version(self.base)

    def write_back(self) -> None:
        self.on_write()
        self.base.copy_(self.copy)
        self.base_version = _version(self.base)


def _version(tensor: torch.Tensor) -> int:
    return -1 if tensor.is_inference() else int(tensor._version)


class _ViewOfACopy(torch.Tensor):
    link: _Link

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():
            given: Iterator[Any] = tensors_among((args, kwargs))
            ours = {id(tensor): tensor for tensor in given if "link" in vars(tensor)}.values()
            for tensor in ours:
                tensor.link.refresh()
            versions = [tensor._version for tensor in ours]
            result = func(*args, **(kwargs or {}))
            for tensor, version in zip(ours, versions):
                if tensor._version != version:
                    tensor.link.write_back()
            if getattr(func, "__name__", "") in ("numpy", "__array__"):
                # A write through NumPy would go unseen.
                result.flags.writeable = False
            links = {memory_of(tensor): tensor.link for tensor in ours}
            for tensor in tensors_among(result):
                if memory_of(tensor) in links:
                    _tie(tensor, links[memory_of(tensor)])
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A file must not name this class."""
        with torch._C.DisableTorchFunction():
            plain: Any = self.detach().requires_grad_(self.requires_grad)
            return plain.__reduce_ex__(protocol)


def _tie(tensor: Any, link: _Link) -> None:
    with suppress(TypeError):
        tensor.__class__, tensor.link = _ViewOfACopy, link


def linked_view(
    base: torch.Tensor, view: Callable[[torch.Tensor], torch.Tensor], on_write: Callable[[], object]
) -> torch.Tensor:
    # Only an ordinary tensor counts its writes.
    is_grad_enabled = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
        copy = base.clone(memory_format=torch.contiguous_format)
        result = view(copy)
    _tie(result, _Link(base, copy, _version(base), on_write))
    return result
