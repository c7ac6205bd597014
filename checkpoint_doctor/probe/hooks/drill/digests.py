"""Checksums of tensors, of the random generators, and of all that is in a saved object."""

from __future__ import annotations

import ctypes
import random
import sys
import zlib
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import torch

from ...tensors import all_tensors
from ..samples import plainly

_DEEPEST = 8
# A longer list is data.
_LONGEST_LIST = 4096
_NOT_ENTERED = (torch.Tensor, torch.optim.Optimizer, Mapping, ModuleType)


def local(tensor: Any) -> Any:
    """Return this rank's part of a tensor, as plain values."""
    tensor = getattr(tensor, "_local_tensor", tensor).detach()
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.coalesce().values() if tensor.is_sparse else tensor


def digest(value: Any) -> str:
    """Equal for equal values, whatever their device and strides."""
    if isinstance(value, (list, tuple)):
        return str(zlib.crc32(" ".join(map(digest, value)).encode()))
    if not isinstance(value, torch.Tensor):
        return repr(float(value)) if isinstance(value, (int, float)) else ""
    if torch.nn.parameter.is_lazy(value) or value.is_meta:
        return ""
    with plainly():
        dense = local(value).cpu().resolve_conj().contiguous()
        # An optimizer's count of steps may be a number before a load, and a tensor after it.
        if dense.numel() == 1 and not dense.is_complex():
            return digest(dense.item())
        # A subclass that wraps other tensors has no memory of its own.
        size = dense.numel() * dense.element_size() if dense.data_ptr() else 0
        return f"{size}:{zlib.crc32((ctypes.c_char * size).from_address(dense.data_ptr()))}"


def _is_generator_state(value: object) -> bool:
    if type(value) is not tuple or len(value) < 3 or not isinstance(value[0], (int, str)):
        return False
    return value[0] == "MT19937" or (value[0] == 3 and isinstance(value[1], tuple))


def _of_generator(state: Any) -> str:
    """Python's and NumPy's states are tuples, with the generator's words in second place."""
    words = hash(state[1]) if isinstance(state[1], tuple) else zlib.crc32(state[1].tobytes())
    return f"{words}:{state[2]}"


def random_states() -> dict[str, str]:
    states = {"torch": digest(torch.get_rng_state()), "random": _of_generator(random.getstate())}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        states["torch.cuda"] = digest(torch.cuda.get_rng_state())
    if isinstance(state := getattr(sys.modules.get("numpy.random"), "get_state", int)(), tuple):
        states["numpy"] = _of_generator(state)
    return states


def leaves(value: Any, place: str = "", depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    """Yield each container and each value in it, with its place."""
    yield place, value
    if isinstance(value, torch.nn.Module):
        value = all_tensors(value)
    elif isinstance(value, torch.optim.Optimizer):
        value = {"state": list(value.state.values()), "param_groups": None}
    elif isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        value = dict(enumerate(value))
    for name, item in list(value.items()) if isinstance(value, Mapping) and depth else ():
        yield from leaves(item, f"{place}/{name}" if place else str(name), depth - 1)


def tensors_of(value: object) -> dict[str, torch.Tensor]:
    return {place: item for place, item in leaves(value) if isinstance(item, torch.Tensor)}


def schedule_key(state: Mapping[Any, Any]) -> str:
    """The names of its entries tell one kind of scheduler from another."""
    names = (name for name in map(str, state) if not name.startswith("_") and name != "optimizer")
    return " ".join(sorted(names))


def _contents(saved: object, place: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """An object that is pickled whole, such as a scheduler, holds its attributes."""
    for at, item in leaves(saved, place):
        yield at, item
        is_plain = not isinstance(item, _NOT_ENTERED) and not callable(item)
        if is_plain and hasattr(item, "__dict__") and id(item) not in seen:
            seen.add(id(item))
            yield from _contents(vars(item), at, seen) if at.count("/") < _DEEPEST else ()


def places_in(saved: object) -> dict[str, str]:
    places: dict[str, str] = {}
    for place, item in _contents(saved, "", set()):
        if isinstance(item, torch.Tensor):
            places.setdefault(digest(item), place)
        elif isinstance(item, Mapping) and "last_epoch" in item:
            places.setdefault(schedule_key(item), place)
        elif isinstance(item, Mapping) and "_growth_tracker" in item:
            places.setdefault("scaler", place)
        elif _is_generator_state(item):
            places[_of_generator(item)] = place
    return places
