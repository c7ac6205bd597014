"""Recognises the uses of weights among the operations that torch dispatches."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..running.inputs import tensors_in
from ..tensors import memory_of
from .windows import WeightWindow, whole_window, window_of

# The positions of the two factors, and of the bias.
_PRODUCTS = {
    "mm": (0, 1, None),
    "bmm": (0, 1, None),
    "mv": (0, 1, None),
    "addmm": (1, 2, 0),
    "addmv": (1, 2, 0),
}


class Operand(NamedTuple):
    # The operation's name, and the position among its tensors.
    role: tuple[str, int]
    window: WeightWindow


class Product(NamedTuple):
    """A linear layer or a convolution. `shape` is the weight's, with its outputs first."""

    window: WeightWindow
    shape: tuple[int, ...]
    # With its features last, unless it is a convolution's.
    data: torch.Tensor
    bias: WeightWindow | None


class Mode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and torch would take seconds to import its compiler."""
        return False


@cache
def reads_no_values(operation: Any) -> bool:
    name, returns = name_of(operation), operation._schema.returns
    is_view = any(r.alias_info is not None and not r.alias_info.is_write for r in returns)
    return is_view or name == "_unsafe_view" or name.startswith("new_") or name.endswith("_like")


def name_of(operation: Any) -> str:
    return str(operation._schema.name).partition("::")[2].rstrip("_")


class WeightViews:
    """Tells which weight a tensor is a view of."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self._known = {memory_of(t): (name, tuple(t.shape)) for name, t in tensors.items()}

    def holds(self, tensor: torch.Tensor) -> bool:
        return memory_of(tensor) in self._known

    def window(self, tensor: torch.Tensor) -> WeightWindow:
        name, whole = self._known[memory_of(tensor)]
        return window_of(name, whole, tensor) or whole_window(name, whole)

    def operands(self, operation: Any, given: Any) -> tuple[list[Operand], list[torch.Tensor]]:
        """Return the weights among an operation's tensors, and the others."""
        tensors, name = list(tensors_in(given)), name_of(operation)
        held = [self.holds(tensor) for tensor in tensors]
        weights = [
            Operand((name, 0 if name in ("add", "mul") else place), self.window(tensor))
            for place, tensor in enumerate(tensors)
            if held[place]
        ]
        return weights, [tensor for tensor, is_held in zip(tensors, held) if not is_held]

    def product(self, operation: Any, given: Any) -> Product | None:
        name = name_of(operation)
        if name == "convolution" and not given[6]:
            data, weight, bias = given[:3]
        elif name in _PRODUCTS:
            left, right, bias = (None if at is None else given[at] for at in _PRODUCTS[name])
            assert left is not None and right is not None
            right = right[:, None] if right.dim() == 1 else right
            weight, data = (right.mT, left) if self.holds(right) else (left, right.mT)
            if weight.dim() == 3 and len(weight) > 1 and weight.stride(0):
                return None
            weight = weight[0] if weight.dim() == 3 else weight
        else:
            return None
        if not self.holds(weight) or self.holds(data):
            return None
        window, shape = self.window(weight), tuple(weight.shape)
        bias_window = self.window(bias) if bias is not None and self.holds(bias) else None
        if prod(window.size) != prod(shape):
            return None
        return Product(
            window,
            shape,
            data,
            bias_window if bias_window and prod(bias_window.size) == shape[0] else None,
        )
