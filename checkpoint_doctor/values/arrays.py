"""Our dtypes in NumPy's terms. Values travel as raw bits, so that no copy can alter them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from checkpoint_doctor.core.dtypes import DType, Kind

Array = NDArray[Any]


@cache
def bits_type(size_bytes: int) -> np.dtype[Any]:
    return np.dtype("<c16" if size_bytes == 16 else f"<u{size_bytes}")


@cache
def number_type(dtype: DType) -> np.dtype[Any]:
    if dtype.name == "bfloat16" or dtype.name.startswith("float8"):
        import ml_dtypes

        narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.name))
        return narrow
    return np.dtype(dtype.name)


def rounding_of(dtype: DType) -> tuple[float, float]:
    """Return the gap between neighbouring floats: relative to their size, and next to zero."""
    import ml_dtypes

    facts = ml_dtypes.finfo(number_type(dtype))
    return float(facts.eps), float(facts.smallest_subnormal)


def as_bytes(block: Array) -> memoryview:
    return block.reshape(-1).view(np.uint8).data


def widened(bits: Array, dtype: DType) -> Array:
    """Return the numbers that a flat block stands for, in a type that NumPy computes with."""
    if dtype.kind is Kind.COMPLEX:
        halves = widened(bits.view(bits_type(dtype.size_bytes // 2)), dtype.component)
        return halves.astype(np.float64).view(np.complex128)
    numbers = bits.view(number_type(dtype))
    if dtype.kind is Kind.BOOL:
        return np.asarray(bits != 0).view(np.uint8)
    if dtype.kind is Kind.FLOAT and dtype.size_bytes < 4:
        with np.errstate(invalid="ignore"):
            return numbers.astype(np.float32)
    return numbers
