"""Casts between floating types, rounded as torch rounds."""

import numpy as np

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.values.arrays import Array, bits_type, number_type

LARGEST_E4M3FN = 448.0
_INFINITIES = {"float16": 0x7C00, "bfloat16": 0x7F80}


def cast_bits(bits: Array, source: DType, target: DType) -> Array:
    with np.errstate(all="ignore"):
        numbers = bits.view(number_type(source))
        # torch goes through float32, so from float64 it rounds twice.
        numbers = numbers.astype(np.float32, copy=False)
        if target.name == "float8_e4m3fn":
            # ml_dtypes overflows to NaN, where torch saturates.
            numbers = np.clip(numbers, -LARGEST_E4M3FN, LARGEST_E4M3FN)
        return numbers.astype(number_type(target)).view(bits_type(target.size_bytes))


def settle_nans(bits: Array, dtype: DType) -> None:
    """Give every NaN the same bits: what a cast leaves in them varies with the hardware."""
    # NumPy tests 16-bit floats one at a time, but compares integers with SIMD.
    infinity = _INFINITIES.get(dtype.name)
    if infinity is not None and (bits & 0x7FFF).max(initial=0) <= infinity:
        return
    numbers = bits.view(number_type(dtype))
    with np.errstate(invalid="ignore"):
        numbers[np.isnan(numbers)] = np.nan
