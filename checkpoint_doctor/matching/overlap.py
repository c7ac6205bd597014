"""Tells whether a file and a model have too little in common to be the same model."""

from collections.abc import Container, Mapping
from math import prod
from typing import NamedTuple

from checkpoint_doctor.core.layout import Dims

# Any two models have some layers of equal size.
_MOST_UNMATCHED_SHARE = 0.3


class LayerCount(NamedTuple):
    """One side's tensors of two or more axes, and those that the other side has no place for."""

    total: int
    unmatched: int
    # Of their elements.
    unmatched_share: float


def count_layers(shapes: Mapping[str, Dims | None], unmatched: Container[str]) -> LayerCount:
    sizes = {name: prod(shape) for name, shape in shapes.items() if shape and len(shape) > 1}
    left = [size for name, size in sizes.items() if name in unmatched]
    return LayerCount(len(sizes), len(left), sum(left) / max(sum(sizes.values()), 1))


def is_another_model(in_file: LayerCount, in_model: LayerCount) -> bool:
    """Much of each side is unmatched, by count and by size."""
    return all(
        min(side.unmatched / max(side.total, 1), side.unmatched_share) > _MOST_UNMATCHED_SHARE
        for side in (in_file, in_model)
    )
