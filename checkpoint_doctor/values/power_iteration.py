"""Finds the axis along which spectral norm's power iteration made its two vectors."""

from math import isclose

import numpy as np

from checkpoint_doctor.core.index import View
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.expression import Operand, arithmetic_type, numbers
from checkpoint_doctor.values.numpy_engine import NumpyEngine
from checkpoint_doctor.values.operations import matmul, permute, reshape

# As 1 - cosine. A step of the optimizer after the last iteration stays far below it.
_MOST_ERROR = 0.01
_ROUNDING_ERROR = 1e-6
_LEAST_MARGIN = 50


def axis_iterated(weight: View, u: View, v: View, axes: list[int]) -> int | None:
    """Along the right axis, u is parallel to W v, or v to u W. Return None if none stands out."""
    trials = sorted((*_error_and_sigma(weight, u, v, axis), axis) for axis in axes)
    (error, sigma, axis), *rivals = trials
    stands_out = all(
        other_error > _LEAST_MARGIN * error or isclose(other_sigma, sigma, rel_tol=1e-6)
        for other_error, other_sigma, _ in rivals
    )
    return axis if error < _MOST_ERROR and stands_out else None


def _error_and_sigma(weight: View, u: View, v: View, axis: int) -> tuple[float, float]:
    order = (axis, *(other for other in range(len(weight.shape)) if other != axis))
    matrix = reshape.build(permute.build(operand_of(weight), axes=order), shape=(u.numel, -1))
    row = reshape.build(operand_of(u), shape=(1, -1))
    column = reshape.build(operand_of(v), shape=(-1, 1))
    left, image = _vector(row), _vector(matmul.build(matrix, column))
    pairs = ((left, image), (_vector(column), _vector(matmul.build(row, matrix))))
    with np.errstate(all="ignore"):
        cosines = np.nan_to_num([a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in pairs])
        return max(1 - float(cosines.max()), _ROUNDING_ERROR), float(left @ image)


def _vector(operand: Operand) -> Array:
    found = numbers(operand, ((0, 0), operand.shape), arithmetic_type(operand), NumpyEngine(1))
    return np.asarray(found, np.float64).ravel()
