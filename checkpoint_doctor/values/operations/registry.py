"""Every operation, by its name in a formula. To add one, write its file and list it here."""

from collections.abc import Callable

from checkpoint_doctor.values.expression import Operand
from checkpoint_doctor.values.operations import (
    cast,
    concatenate,
    constant,
    elementwise,
    is_zero,
    look_up,
    matmul,
    nibbles,
    norm,
    permute,
    repeat,
    resample,
    reshape,
    slice,
    strided,
)

# Each takes its operands by position and its arguments by keyword. ValueError says what is unfit.
OPERATIONS: dict[str, Callable[..., Operand]] = {
    "add": elementwise.add,
    "cast": cast.build,
    "concatenate": concatenate.build,
    "constant": constant.build,
    "divide": elementwise.divide,
    "is_zero": is_zero.build,
    "look_up": look_up.build,
    "matmul": matmul.build,
    "multiply": elementwise.multiply,
    "nibbles": nibbles.build,
    "norm": norm.build,
    "permute": permute.build,
    "repeat": repeat.build,
    "resample": resample.build,
    "reshape": reshape.build,
    "slice": slice.build,
    "strided": strided.build,
}
