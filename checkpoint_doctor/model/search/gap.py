"""Measures how far a model's keys and shapes are from a file's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.matching.depth import layer_counts
from checkpoint_doctor.matching.names import match_names

Shapes = Mapping[str, Dims | None]
# A number that arguments decide: a key's size on one axis; or, with axis -1, how many layers
# are numbered after a prefix.
Feature = tuple[str, int]
_WRONG_SIZE = 4


@dataclass(frozen=True, slots=True)
class Gap:
    # 0 where the model fits.
    cost: int
    features: dict[Feature, int]
    # The features that differ, each with the file's value.
    wanted: dict[Feature, int]
    # The keys that only one side has.
    unpaired: frozenset[str]


def index_of(shapes: Shapes) -> ModelIndex:
    return ModelIndex("", {n: ModelTensor(n, UINT8, shape, None) for n, shape in shapes.items()})


def gap_between(held: Mapping[str, Dims], shapes: Shapes, ties: Mapping[str, str]) -> Gap:
    matches = match_names(held, index_of(shapes))
    held = {matches[name].name: shape for name, shape in held.items()}
    present = {ties.get(name, name) for name in held}
    missing = [n for n in shapes if ties.get(n, n) not in present and not _is_optional(n)]
    extra = [name for name in held if name not in shapes and not _is_optional(name)]
    cost = 0
    if len(missing) == len(extra) and all(map(_may_be_renamed, extra, missing)):
        # Layers that were renamed still tell their sizes.
        renamed = dict(zip(extra, missing, strict=True))
        held = {renamed.get(name, name): shape for name, shape in held.items()}
        cost = len(missing)
    else:
        # A key that only the file has costs more than one whose sizes are all wrong. A key that
        # only the model has costs little, or a model without layers would be nearest to any file.
        cost = len(missing) + _WRONG_SIZE * sum(len(held[name]) + 1 for name in extra)
    features, theirs = _features(shapes), _features(held)
    resized = {
        n for n, shape in shapes.items() if shape is not None and held.get(n, shape) != shape
    }
    wanted = {
        feature: size
        for feature, size in theirs.items()
        if features.get(feature, 0) != size and (feature[1] < 0 or feature[0] in resized)
    }
    wanted |= {feature: 0 for feature in features if feature[1] < 0 and feature not in theirs}
    cost += _WRONG_SIZE * sum(axis >= 0 for _, axis in wanted)
    cost += _WRONG_SIZE * sum(len(held[name]) != len(shapes[name] or ()) for name in resized)
    # Layers that the file numbers, and the model lacks, count even if their names differ.
    lacking = (size - features.get(f, 0) for f, size in wanted.items() if f[1] < 0)
    cost += 2 * _WRONG_SIZE * max([0, *lacking]) if cost else 0
    return Gap(cost, features, wanted, frozenset((*missing, *extra)))


def _may_be_renamed(old: str, new: str) -> bool:
    """Two keys that differ only in numbers, and lie in different stacks, are different layers."""
    only_numbers_differ = re.sub(r"[0-9]+", "", old) == re.sub(r"[0-9]+", "", new)
    moves_stack = only_numbers_differ and old.split(".")[:-2] != new.split(".")[:-2]
    return old.rpartition(".")[2] == new.rpartition(".")[2] and not moves_stack


def _is_optional(name: str) -> bool:
    """torch's BatchNorm loads files from before it counted batches."""
    return name.endswith("num_batches_tracked")


def _features(shapes: Shapes) -> dict[Feature, int]:
    sizes = {
        (name, axis): size
        for name, shape in shapes.items()
        for axis, size in enumerate(shape or ())
    }
    depths = layer_counts(shapes, any_number=True)
    return sizes | {(stack, -1): count for stack, count in depths.items()}
