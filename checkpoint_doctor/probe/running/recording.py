"""Records one forward pass: what goes into and comes out of the model, and of each layer."""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

import torch
from torch import nn

from ..tensors import dtype_name
from .inputs import Inputs
from .layers import layer_facts, present_line
from .outputs import outputs_in
from .sketches import COARSE, FINE, sketch_of

_MOST_CALLS = 4000
_MOST_TENSORS_A_CALL = 4
_MOST_ROWS = 1024
_NOT_CLASSES = re.compile("hidden|pool|embed|attention|feature")
# The coarsest first.
_DTYPES = ("bfloat16", "float16", "float32")


class Recorder:
    def __init__(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._entered: dict[str, list[dict[str, Any]]] = {}
        self._dtypes = {"float32"}

    def enters(self, name: str, given: Any) -> None:
        self._entered.setdefault(name, []).append(self._coarse(given))

    def leaves(self, name: str, layer: nn.Module, result: Any) -> None:
        given = self._entered[name].pop()
        if len(self._calls) < _MOST_CALLS:
            facts = layer_facts(layer, name, present_line())
            self._calls.append({**facts, "given": given, "result": self._coarse(result)})

    def _coarse(self, value: Any) -> dict[str, Any]:
        most = _MOST_TENSORS_A_CALL if len(self._calls) < _MOST_CALLS else 0
        tensors = dict(islice(_named(value).items(), most))
        self._dtypes.update(map(dtype_name, tensors.values()))
        return {name: sketch_of(tensor, COARSE) for name, tensor in tensors.items()}

    def record(self, inputs: Inputs, result: Any) -> dict[str, Any]:
        given = _named({name or at: value for at, (name, value) in enumerate(inputs)}, _as_tensor)
        outputs = _named(result, _as_tensor)
        self._dtypes.update(map(dtype_name, outputs.values()))
        return {
            "dtype": next(name for name in _DTYPES if name in self._dtypes),
            "inputs": {name: sketch_of(tensor, FINE) for name, tensor in given.items()},
            "outputs": {
                name: {
                    **sketch_of(tensor, FINE),
                    "is_float": tensor.is_floating_point(),
                    "top": _top_classes(name, tensor),
                }
                for name, tensor in outputs.items()
            },
            "calls": self._calls,
        }


def _named(value: Any, convert: Any = None) -> dict[str, torch.Tensor]:
    """transformers' cache is made of tensors in some of its versions, and an object in others."""
    return {
        ".".join(map(str, path)) or "0": tensor
        for path, tensor in outputs_in(value, convert=convert).items()
        if "past_key_values" not in path
    }


def _as_tensor(value: Any) -> Any:
    if isinstance(value, str):
        return torch.tensor(list(value.encode(errors="replace")))
    is_array = getattr(getattr(value, "dtype", None), "kind", "?") in "biuf"
    return torch.tensor(value) if is_array or isinstance(value, (int, float)) else value


def _top_classes(name: str, tensor: torch.Tensor) -> list[int]:
    """Classes lie along the last axis, or in a batch of pictures along the second."""
    axis = 1 if tensor.dim() > 3 else -1
    has_choice = tensor.is_floating_point() and tensor.dim() > 0 and tensor.shape[axis] > 1
    if not has_choice or _NOT_CLASSES.search(name):
        return []
    top = tensor.float().argmax(axis).reshape(-1)
    return top[:: -(-len(top) // _MOST_ROWS)].tolist()
