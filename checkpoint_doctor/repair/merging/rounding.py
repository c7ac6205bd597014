"""Measures how much of an adapter's update is lost when the sums are rounded."""

from collections.abc import Iterator, Sequence
from math import prod, sqrt
from typing import NamedTuple

import numpy as np

from checkpoint_doctor.core.dtypes import DTYPES, DType
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.repair.bind import bind
from checkpoint_doctor.repair.merging.weights import MergedWeight
from checkpoint_doctor.values.boxes import Box
from checkpoint_doctor.values.expression import numbers
from checkpoint_doctor.values.numpy_engine import NumpyEngine

_SAMPLES, _SAMPLE_ELEMENTS = 4, 1 << 13


class Rounding(NamedTuple):
    dtype: str
    # The norm of the error over that of the update.
    share: float


def rounding_of(sums: Sequence[tuple[MergedWeight, DType]], joined: Checkpoint) -> Rounding | None:
    """Compare the norms of the error and of the update, in a few rows of each sum."""
    tensors, engine = {tensor.key: tensor for tensor in joined.tensors}, NumpyEngine(1)
    narrow = [(weight, dtype) for weight, dtype in sums if dtype.size_bytes < 4]
    error = update = 0.0
    for weight, dtype in narrow:
        terms = weight.source.key, weight.term, formula("cast", weight.term, dtype=dtype.name)
        operands = [bind(term, tensors.__getitem__, {}) for term in terms]
        boxes = list(_samples(weight.source.view.shape))
        for box in boxes:
            with np.errstate(all="ignore"):
                before, exact, rounded = (
                    np.array(numbers(operand, box, DTYPES["float32"], engine), np.float64)
                    for operand in operands
                )
                stands_for = weight.source.view.numel / (len(boxes) * exact.size)
                error += stands_for * np.square(rounded - exact).sum()
                update += stands_for * np.square(exact - before).sum()
    # Values that overflow or are NaN have findings of their own.
    is_measured = update > 0 and np.isfinite(error + update)
    return Rounding(narrow[0][1].name, sqrt(error / update)) if is_measured else None


def _samples(shape: Dims) -> Iterator[Box]:
    rows = max(1, _SAMPLE_ELEMENTS // max(1, prod(shape[1:])))
    step = max(rows, -(-shape[0] // _SAMPLES))
    for start in range(0, shape[0] if prod(shape) else 0, step):
        yield (start, *(0 for _ in shape[1:])), (min(rows, shape[0] - start), *shape[1:])
