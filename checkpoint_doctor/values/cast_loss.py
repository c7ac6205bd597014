"""What a cast would do to a tensor's very values."""

import numpy as np

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.values import CastLoss
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, number_type, widened
from checkpoint_doctor.values.boxes import slabs
from checkpoint_doctor.values.engine import Engine

_MOST_ELEMENTS = 1 << 17


def holds_every_value(target: DType, source: DType) -> bool:
    if source.kind is Kind.BOOL or source is target:
        return True
    widens = target.size_bytes > source.size_bytes
    if source.kind is Kind.INTEGER:
        keeps_sign = source.name.startswith("u") or not target.name.startswith("u")
        return target.kind is Kind.INTEGER and widens and keeps_sign
    return source.kind is target.kind and widens and target.size_bytes >= 4


def cast_loss(view: View, target: DType, engine: Engine) -> CastLoss:
    view = gather.distinct_values(view)
    counts = np.zeros(4, np.int64)
    example = ""
    for box in slabs(view.shape, _MOST_ELEMENTS):
        numbers = widened(gather.read_box(view, box, engine), view.dtype)
        with np.errstate(all="ignore"):
            masks = _spoiled(numbers, target)
        counts += [np.count_nonzero(mask) for mask in (*masks, numbers)]
        for mask in masks:
            if not example and mask.any():
                example = f"{numbers[mask.argmax()].item():.6g}"
    overflowed, vanished, truncated, nonzero = counts.tolist()
    return CastLoss(overflowed, vanished, truncated, nonzero, example)


def _spoiled(numbers: Array, target: DType) -> tuple[Array, Array, Array]:
    """Return where values overflow, vanish, and lose a part."""
    never = np.zeros(1, np.bool_)
    if numbers.dtype.kind == "c":
        real = _spoiled(numbers.real, target.component)
        if target.kind is not Kind.COMPLEX:
            return real[0], real[1], real[2] | (numbers.imag != 0)
        imaginary = _spoiled(numbers.imag, target.component)
        return real[0] | imaginary[0], real[1] | imaginary[1], never
    if target.kind is Kind.BOOL:
        return never, never, (numbers != 0) & (numbers != 1)
    if target.kind is Kind.INTEGER:
        bounds = np.iinfo(target.name)
        whole = np.trunc(numbers) if numbers.dtype.kind == "f" else numbers
        inside = (whole >= bounds.min) & (whole < bounds.max + 1)
        return ~inside, never, inside & (whole != numbers)
    rounded = numbers.astype(number_type(target.component))
    back = rounded.astype(np.float64 if target.component.size_bytes == 8 else np.float32)
    overflowed = ~np.isfinite(back) & np.isfinite(numbers)
    if target.component.size_bytes == 1:
        # Most 8-bit types have no infinity.
        overflowed |= np.isinf(numbers) & ~np.isinf(back)
    if numbers.dtype.kind != "f":
        # A count or an index that gets rounded is simply wrong.
        return overflowed, never, ~overflowed & (back.astype(numbers.dtype) != numbers)
    return overflowed, (back == 0) & (numbers != 0), never
