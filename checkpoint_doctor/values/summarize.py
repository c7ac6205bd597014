"""Finds NaN, infinity, negatives and zeros by looking at bits alone.

This is always done on the CPU, which takes less time over a block than sending it to a GPU would.
"""

from functools import cache

import numpy as np

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.values import Summary
from checkpoint_doctor.values.arrays import Array, bits_type, widened

# Without its sign, every non-finite value has at least these bits.
_FIRST_NON_FINITE = {
    "float64": 0x7FF << 52,
    "float32": 0xFF << 23,
    "bfloat16": 0xFF << 7,
    "float16": 0x1F << 10,
    "float8_e5m2": 0x7C,
    "float8_e4m3fn": 0x7F,
}
# How many bits lie below the exponent, and its bias.
_EXPONENTS = {
    "float64": (52, 1023),
    "float32": (23, 127),
    "bfloat16": (7, 127),
    "float16": (10, 15),
    "float8_e5m2": (2, 15),
    "float8_e4m3fn": (3, 7),
}
# These have one NaN and no infinity.
_ONLY_NAN = {"float8_e4m3fnuz": 0x80, "float8_e5m2fnuz": 0x80, "float8_e8m0fnu": 0xFF}
_SIGNED = {size: np.dtype(f"<i{size}") for size in (1, 2, 4, 8)}
_largest = np.maximum.reduce
_USUAL = {
    (negative, nonzero): Summary(any_negative=negative, any_finite_nonzero=nonzero)
    for negative in (False, True)
    for nonzero in (False, True)
}


@cache
def _finite(any_negative: bool, power: int) -> Summary:
    return Summary(any_negative=any_negative, any_finite_nonzero=True, largest=2.0**power)


def summarize(data: Array, dtype: DType) -> Summary:
    """Summarize a flat, non-empty block of little-endian values, given as any type."""
    dtype = dtype.component
    bits = data.view(bits_type(dtype.size_bytes))
    signed, unsigned = int(_largest(bits.view(_SIGNED[bits.itemsize]))), int(_largest(bits))
    if dtype.kind is not Kind.FLOAT:
        return _USUAL[False, unsigned != 0]
    if dtype.name in _ONLY_NAN:
        nans = int(np.count_nonzero(bits == _ONLY_NAN[dtype.name]))
        return Summary(nans, any_finite_nonzero=unsigned != 0)
    sign = 1 << (8 * dtype.size_bytes - 1)
    # The signed maximum is the largest positive value; the unsigned one, the most negative.
    magnitude = max(signed, unsigned - sign)
    if magnitude < _FIRST_NON_FINITE[dtype.name]:
        fraction_bits, bias = _EXPONENTS[dtype.name]
        power = (magnitude >> fraction_bits) - bias
        return _finite(unsigned > sign, power) if magnitude else _USUAL[False, False]
    numbers = widened(bits, dtype)
    with np.errstate(invalid="ignore"):
        return Summary(
            int(np.count_nonzero(np.isnan(numbers))),
            int(np.count_nonzero(numbers == np.inf)),
            int(np.count_nonzero(numbers == -np.inf)),
            bool((numbers < 0).any()),
            bool((np.isfinite(numbers) & (numbers != 0)).any()),
        )
