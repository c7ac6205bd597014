"""Runs the model's own `load_state_dict`, hooks and all, on stand-ins that take no memory."""

from __future__ import annotations

import copy
import re
import warnings
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from .failures import brief
from .tensors import dtype_name, has_plain_values, layers_in

# Quantized and packed types cannot be filled with zeros.
_PLAIN_NUMBER = re.compile(r"b?float(8|16|32|64).*|b?complex\d+|u?int(8|16|32|64)|bool")
_MISMATCH = re.compile(r"size mismatch for (.*?): copying a param", re.S)
# The expanded rule reports the first; the second comes from the stand-ins, not from the file.
_REPORTED_ELSEWHERE = ("more than one element of the written-to tensor", "meta tensor")


def stand_ins(offer: dict[str, Any], device: str = "cpu") -> dict[str, Any]:
    """Return zeros of the right shapes and dtypes, each one element expanded."""
    zeros = {}
    for name in {dtype for dtype, _ in offer["tensors"].values()}:
        usable = _PLAIN_NUMBER.fullmatch(name) and hasattr(torch, name)
        zeros[name] = torch.zeros(
            (), dtype=getattr(torch, name if usable else "float32"), device=device
        )
    return {name: zeros[dtype].expand(shape) for name, (dtype, shape) in offer["tensors"].items()}


def absent_dtype(offer: dict[str, Any]) -> str | None:
    """Say so if this torch is too old for a tensor, whose stand-in would hide that."""
    for key, (dtype, _) in offer["tensors"].items():
        if _PLAIN_NUMBER.fullmatch(dtype) and not hasattr(torch, dtype):
            return f"{key} is {dtype}, and torch {torch.__version__} is too old to have that type."
    return None


def try_load(model: nn.Module, offer: dict[str, Any], *, expendable: bool) -> dict[str, Any] | str:
    """Return the loader's objections, or why it could not be asked."""
    twin = _meta_twin(model)
    if twin is None and not expendable:
        return "the model cannot be copied"
    twin = model if twin is None else twin
    expected = twin.state_dict()
    trial = _run(twin, _stand_in_state(expected, offer))
    if isinstance(trial, dict) and trial["error"] is not None:
        shaped = {
            n: t for n, t in expected.items() if torch.is_tensor(t) and not nn.parameter.is_lazy(t)
        }
        outline = {name: (dtype_name(t), tuple(t.shape)) for name, t in shaped.items()}
        others = [name for name in expected if name not in shaped]
        control = {**offer, "tensors": outline, "other_keys": others}
        repeated = _run(twin, _stand_in_state(expected, control))
        if isinstance(repeated, dict) and repeated["error"] == trial["error"]:
            return "the model's load hooks look at values, and refuse any stand-ins"
    return trial


def _stand_in_state(expected: dict[str, Any], offer: dict[str, Any]) -> Any:
    state: Any = OrderedDict(stand_ins(offer))
    for name, value in expected.items():
        is_tensor = isinstance(value, torch.Tensor)
        special = not is_tensor or (
            not nn.parameter.is_lazy(value)
            and (value.is_quantized or value.layout is not torch.strided)
        )
        # Only the model itself can stand in for packed weights, sparse tensors and extra state.
        if (name in offer["other_keys"] and not is_tensor) or (
            name in state and special and (not is_tensor or value.shape == state[name].shape)
        ):
            state[name] = value
    state.update({name: None for name in offer["other_keys"] if name not in state})
    if offer["versions"] is not None:
        state._metadata = {
            path: {} if v is None else {"version": v} for path, v in offer["versions"].items()
        }
    return state


def _meta_twin(model: nn.Module) -> nn.Module | None:
    """Copy a model without its values, since even a failed load changes what it touches."""
    twins: dict[int, Any] = {}
    for module in layers_in(model):
        for value in (
            *module._parameters.values(),
            *module._buffers.values(),
            *vars(module).values(),
        ):
            if isinstance(value, torch.Tensor) and (has_plain_values(value) or not value.is_leaf):
                twin = torch.empty(value.shape, dtype=value.dtype, device="meta")
                is_parameter = isinstance(value, nn.Parameter)
                twins[id(value)] = nn.Parameter(twin, value.requires_grad) if is_parameter else twin
    try:
        return copy.deepcopy(model, twins)
    # A model may hold anything, such as a lock or an open file.
    except Exception:
        return None


def _run(model: nn.Module, state: dict[str, Any]) -> dict[str, Any] | str:
    seen: list[Any] = []
    # Called on the class, since a scripted module hides the method.
    register: Any = nn.Module.register_load_state_dict_post_hook
    handle = register(model, lambda _, keys: seen.append(keys))
    text = ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.load_state_dict(state)
    except Exception as error:
        text = str(error)
        if not seen:
            return (
                f"the model's load hooks failed on stand-in values ({type(error).__name__}: "
                f"{brief(text, 200)})"
            )
    finally:
        handle.remove()
    if not seen:
        return "the model replaces load_state_dict"
    others = [
        # The class of what was received is a stand-in's.
        " ".join(line.split()).partition(" but received")[0]
        for line in text.split("\n\t")[1:]
        if not line.startswith(("size mismatch for", "Missing key(s)", "Unexpected key(s)"))
        and not any(words in line for words in _REPORTED_ELSEWHERE)
    ]
    # A model that overrides load_state_dict may forgive keys, and then nothing is raised.
    missing, unexpected = seen[-1] if text else ((), ())
    return {
        "missing": list(missing),
        "unexpected": list(unexpected),
        "mismatched": _MISMATCH.findall(text),
        "error": brief(others[0], 400) if others else None,
    }
