"""Decides where a model's tensors go while it is built, whatever device its code asks for."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .absent_gpu import GPU
from .old_torch import on_meta, on_registration

_ACCELERATORS = ("cuda", "mps", "xpu")
# On the meta device these change nothing, and some import torch's compiler to do so.
_FILLERS = frozenset(
    ("normal_", "uniform_", "kaiming_uniform_", "erfinv_", "clamp_", "mul_", "add_", "div_")
)


@contextmanager
def placed(placement: str) -> Iterator[None]:
    """On "meta" no tensor has values, and on "cpu" all have.

    "buffers" drops each parameter's once it is made. "hollow" never gives any to torch's layers.
    """
    if placement != "cpu":
        # A factory may load pretrained weights, and would warn of each.
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
    with ExitStack() as stack:
        if placement == "meta":
            stack.enter_context(on_meta())
        elif placement == "buffers":
            stack.enter_context(on_registration("parameter", _to_meta))
        stack.enter_context(_WithoutAccelerator(placement))
        stack.enter_context(_cuda_calls_ignored())
        yield


def _to_meta(_module: nn.Module, _name: str, value: nn.Parameter | None) -> nn.Parameter | None:
    if type(value) is not nn.Parameter or value.is_meta:
        return None
    return nn.Parameter(torch.empty_like(value, device="meta"), value.requires_grad)


def _device_type(value: object) -> str | None:
    if type(value) is int:
        return "cuda"
    return str(value).partition(":")[0] if isinstance(value, (str, torch.device)) else None


def _asks_for_accelerator(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    device = args[1] if func is torch.Tensor.to and len(args) > 1 else kwargs.get("device")
    return func is torch.Tensor.cuda or _device_type(device) in _ACCELERATORS


class _WithoutAccelerator(TorchFunctionMode):
    def __init__(self, placement: str) -> None:
        super().__init__()
        self._placement = placement

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_sent, was_there = _asks_for_accelerator(func, args, kwargs), GPU.holds(args)
        result = self._call_elsewhere(func, args, kwargs)
        # `Module.cuda()` moves its Parameters without gradients, and keeps them registered.
        if is_sent and not was_there and isinstance(result, nn.Parameter):
            result = result.clone() if torch.is_grad_enabled() else result
        if is_sent or was_there:
            GPU.add(result)
        return result

    def _call_elsewhere(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        first = args[0] if args else kwargs.get("tensor")
        if name in _FILLERS and isinstance(first, torch.Tensor) and first.is_meta:
            return first
        copied = args[1] if func is torch.Tensor.copy_ and len(args) > 1 else None
        if self._placement == "hollow" and getattr(copied, "is_meta", False):
            return first
        if func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            is_copied = torch.is_grad_enabled() and not GPU.holds(first)
            return args[0].clone() if is_copied else first
        if func is torch.Tensor.to:
            # A tensor without values stays where it is, even if it is sent to the CPU.
            away = (*_ACCELERATORS, "cpu") if args[0].is_meta else _ACCELERATORS
            if len(args) > 1 and _device_type(args[1]) in away:
                args = (args[0], args[0].device, *args[2:])
            if _device_type(kwargs.get("device")) in away:
                kwargs = {**kwargs, "device": args[0].device}
        elif _device_type(kwargs.get("device")) in _ACCELERATORS:
            kwargs = {**kwargs, "device": "meta" if self._placement == "meta" else "cpu"}
        if func is torch.empty and self._placement in ("meta", "hollow"):
            # Layers that are told their device would otherwise take real memory.
            kwargs = {**kwargs, "device": "meta"}
        return func(*args, **kwargs)


@contextmanager
def _cuda_calls_ignored() -> Iterator[None]:
    set_type: Any = torch.set_default_tensor_type
    restore: Any = torch.serialization.default_restore_location

    def set_cpu_type(kind: Any) -> None:
        GPU.is_default = isinstance(kind, str) and ".cuda" in kind
        set_type(kind.replace(".cuda", "") if isinstance(kind, str) else kind)

    kinds = ("FloatTensor", "DoubleTensor", "HalfTensor", "LongTensor", "IntTensor", "BoolTensor")
    calls: dict[str, Any] = {name: getattr(torch, name) for name in kinds}
    if not torch.backends.cuda.is_built() or not torch.cuda.device_count():  # type: ignore[no-untyped-call]
        # torch's compiler insists on a separate function for each.
        calls.update(
            set_device=lambda *_: None, synchronize=lambda *_: None, current_device=lambda: 0
        )
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **calls))
        stack.enter_context(mock.patch.object(torch, "set_default_tensor_type", set_cpu_type))
        stack.enter_context(
            mock.patch.object(
                torch.serialization,
                "default_restore_location",
                lambda storage, tag: restore(
                    storage, "cpu" if str(tag).startswith(_ACCELERATORS) else tag
                ),
            )
        )
        yield
