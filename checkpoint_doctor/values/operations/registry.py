"""Every operation, by its name in a formula. To add one, write its file and list it here."""

from collections.abc import Callable

from checkpoint_doctor.values.expression import Operand
from checkpoint_doctor.values.operations import (
    cast,
    concatenate,
    constant,
    elementwise,
    look_up,
    matmul,
    norm,
    permute,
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
    "look_up": look_up.build,
    "matmul": matmul.build,
    "multiply": elementwise.multiply,
    "norm": norm.build,
    "permute": permute.build,
    "resample": resample.build,
    "reshape": reshape.build,
    "slice": slice.build,
    "strided": strided.build,
}
