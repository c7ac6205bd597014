"""Recognises weights that no renaming or dropping can make fit."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from math import prod

from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.layout import squeezed
from checkpoint_doctor.core.model import ModelIndex, ModelTensor, Trial


class Obstacle(Enum):
    ADAPTER = auto()
    UNGATHERED = auto()
    SCALES = auto()
    PARAMETRIZED = auto()


ADAPTER_KEY = re.compile(
    r"(^|[._])lora[._]((linear_)?layer\.)?"
    r"(A|B|up|down|left|right|embedding_[AB]|magnitude_vector)(_weight)?($|\.)",
    re.I,
)
_SCALE_LEAF = re.compile(
    r"scale|^SCB$|zero_point|^qzeros$|absmax|^g_idx$|^weight_format$|^qweight$"
)
# What pruning, weight_norm, spectral_norm and parametrize keep in place of a weight.
_PARAMETRIZED = re.compile(r"(?:parametrizations\.(\w+)\..*|(weight\w*|bias)_(?:orig|mask|[guv]))$")
_INSIDE_LAYER = re.compile(r"(?<![^.])(weight\.|_packed_params\.)?[^.]*$")
_FLAT_PARAMETER = re.compile(r"(^|\.)_?flat_param(_\d+)?$")


def adapter_keys(tensors: Mapping[str, Tensor], model: ModelIndex, missing: bool) -> list[str]:
    """Return the LoRA keys that keep the file from being a whole state dict for this model."""
    names = [name for name in tensors if ADAPTER_KEY.search(name)]
    foreign = [name for name in names if name not in model.tensors]
    return foreign or (names if missing and len(names) == len(tensors) else [])


def ungathered_keys(tensors: Mapping[str, Tensor], model: ModelIndex | None) -> list[str]:
    """Return keys that hold one rank's share: flat, empty or cut to a 1-D piece."""
    flat = [name for name in tensors if _FLAT_PARAMETER.search(name)]
    if model is None:
        empty = [
            name for name, t in tensors.items() if t.view.shape == (0,) and name.endswith(".weight")
        ]
        return flat + (empty if len(empty) > 1 else [])
    pieces, telling = [], False
    for name, tensor in tensors.items():
        wanted, shape = model.tensors.get(name), tensor.view.shape
        if wanted is None or wanted.shape is None:
            continue
        distributed = (tensor.subclass or "").endswith("DTensor")
        cut = len(shape) == 1 and shape != wanted.shape and shape[0] <= prod(wanted.shape)
        if distributed or cut:
            pieces.append(name)
            telling = telling or distributed or (shape == (0,) and wanted.parameter)
            # A vector as long as one of the matrix's sides is more likely another kind of layer.
            telling = telling or (_is_matrix(wanted) and shape[0] not in wanted.shape)
    return [name for name in flat if name not in model.tensors] + (pieces if telling else [])


def _is_matrix(wanted: ModelTensor) -> bool:
    return wanted.parameter and len(squeezed(wanted.shape or ())) > 1


def parametrized_keys(trial: Trial) -> list[str]:
    """Return the keys of each weight that one side computes from parts, and the other otherwise."""

    def weight_of(name: str) -> str:
        return _PARAMETRIZED.sub(lambda found: found[1] or found[2], name)

    shared = set(map(weight_of, trial.missing)) & set(map(weight_of, trial.unexpected))
    names = (*sorted(trial.unexpected), *sorted(trial.missing)) if shared else ()
    return [name for name in names if weight_of(name) in shared]


def scaled_keys(tensors: Mapping[str, Tensor], model: ModelIndex, trial: Trial) -> list[str]:
    """Return quantized weights that the model takes for plain ones, with their scales."""
    foreign = [name for name in tensors if name not in model.tensors]
    holders = {
        _holder(name)
        for name in foreign
        if tensors[name].view.dtype.size_bytes == 1 or name.endswith(("qweight", "zero_point"))
    }
    keys: dict[str, None] = {}
    replaced = set()
    for name in foreign:
        if not _SCALE_LEAF.search(name.rpartition(".")[2]):
            continue
        stem = re.sub(r"[._]*(scale.*|zero_point|absmax)$", "", name)
        for weight in (stem, f"{_holder(name)}weight"):
            wanted, held = model.tensors.get(weight), tensors.get(weight)
            packed = held is None and _holder(name) in holders
            narrow = held is not None and held.view.dtype.size_bytes == 1
            if wanted is not None and wanted.dtype.size_bytes > 1 and (packed or narrow):
                keys |= {weight: None, name: None}
                replaced |= {_holder(name)} if packed else set()
    # A packed layer keeps its weight, and often its bias, under names of its own.
    others = sorted(trial.unexpected | trial.missing) if replaced else ()
    return list(keys | {name: None for name in others if _holder(name) in replaced})


def quantizer_keys(tensors: Mapping[str, Tensor], model: ModelIndex) -> set[str]:
    """Return the keys, on both sides, that the quantizer named in the model's config may handle.

    Each quantizer has names of its own and need not be installed, so any unknown key may be its.
    """
    if not model.quantized:
        return set()
    foreign = {name for name in tensors if name not in model.tensors}
    layers = set(map(_holder, foreign))
    return foreign | {
        name
        for name, t in model.tensors.items()
        if len(t.shape or ()) > 1 and _holder(name) in layers
    }


def _holder(name: str) -> str:
    """Return the prefix of the layer that a key belongs to."""
    return _INSIDE_LAYER.sub("", name)
