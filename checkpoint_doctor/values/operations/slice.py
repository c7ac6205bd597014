"""Takes a stretch along one axis."""

from dataclasses import dataclass

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import View
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.boxes import Box, whole, with_axis
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import Expression, Operand, Positions, axis_of, fill, pick
from checkpoint_doctor.values.gather import cropped


@dataclass(frozen=True)
class Slice(Expression):
    axis: int
    start: int

    def fill(self, box: Box, out: Array, engine: Engine) -> None:
        moved = with_axis(box, self.axis, box[0][self.axis] + self.start, box[1][self.axis])
        fill(self.operands[0], moved, out, engine)

    def pick(self, positions: Positions) -> Array:
        moved = positions.copy()
        moved[self.axis] += self.start
        return pick(self.operands[0], moved)


def build(operand: Operand, *, axis: int, start: int, stop: int) -> Operand:
    axis = axis_of(operand, axis)
    if layout.as_dims((start, stop)) is None or not start <= stop <= operand.shape[axis]:
        raise ValueError(f"axis {axis} has {operand.shape[axis]} entries, not {start} to {stop}")
    box = with_axis(whole(operand.shape), axis, start, stop - start)
    if isinstance(operand, View):
        return cropped(operand, box)
    return Slice((operand,), box[1], operand.dtype, axis, start)
