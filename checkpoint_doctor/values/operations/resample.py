"""Stretches one axis to another size, as `interpolate(align_corners=False)` does.

The mode is `cubic` or `linear`. Resampling two axes in turn gives bicubic or bilinear.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box, with_axis
from checkpoint_doctor.values.engine import Engine, Numbers
from checkpoint_doctor.values.expression import (
    Arithmetic,
    Operand,
    Positions,
    arithmetic_type,
    axis_of,
    numbers,
    picked_numbers,
)

# The constant of torch's cubic convolution.
_A = -0.75


def _cubic(distance: Array) -> Array:
    near = ((_A + 2) * distance - (_A + 3)) * distance**2 + 1
    far = _A * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.where(distance <= 1, near, far))


# How many neighbours count on each side, and their weight by distance.
_KERNELS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "cubic": (2, _cubic),
    "linear": (1, lambda distance: 1 - distance),
}


@dataclass(frozen=True)
class Resample(Arithmetic):
    axis: int
    mode: str

    def _taps(self, targets: Array) -> list[tuple[Array, Array]]:
        """Return each neighbour's position in the operand, with its weight."""
        (reach, weight), size = _KERNELS[self.mode], self.operands[0].shape[self.axis]
        centres = (targets + 0.5) * size / self.shape[self.axis] - 0.5
        places = (np.floor(centres) + shift for shift in range(1 - reach, reach + 1))
        return [(p.clip(0, size - 1).astype(np.int64), weight(abs(centres - p))) for p in places]

    def compute(self, box: Box, engine: Engine) -> Numbers:
        axis, start = self.axis, box[0][self.axis]
        taps = self._taps(np.arange(start, start + box[1][axis]))
        low, high = int(taps[0][0][0]), int(taps[-1][0][-1]) + 1
        found = numbers(self.operands[0], with_axis(box, axis, low, high - low), self.dtype, engine)
        along = layout.with_value((1,) * len(self.shape), axis, -1)
        return sum(
            found[(*(slice(None),) * axis, (places - low).tolist())]
            * engine.load(weights.view(np.uint64).reshape(along), DTYPES["float64"], self.dtype)
            for places, weights in taps
        )

    def define(self, positions: Positions) -> Array:
        total, moved = np.zeros(positions.shape[1]), positions.copy()
        for places, weights in self._taps(positions[self.axis]):
            moved[self.axis] = places
            total += weights * picked_numbers(self.operands[0], moved)
        return total


def build(operand: Operand, *, axis: int, size: int, mode: str = "cubic") -> Operand:
    axis = axis_of(operand, axis)
    if mode not in _KERNELS or type(size) is not int or min(size, operand.shape[axis]) < 1:
        raise ValueError("it needs sizes of at least 1, and the mode cubic or linear")
    shape = layout.with_value(operand.shape, axis, size)
    return Resample((operand,), shape, arithmetic_type(operand), axis, mode)
