"""Checks the layouts that a JSON or binary header states."""

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import over_limit
from checkpoint_doctor.core.layout import Dims, as_dims

# What reading a description of the wrong shape can raise.
SHAPE_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


def stated_dims(value: object) -> Dims:
    dims = as_dims(value)
    if dims is None or max(dims, default=0) > limits.INT64_MAX:
        raise ValueError("sizes must be whole numbers, neither negative nor beyond 64 bits")
    if len(dims) > limits.RANK:
        raise over_limit("A tensor's number of dimensions", limits.RANK)
    return dims


def stated_layout(offset: object, shape: object, stride: object) -> tuple[int, Dims, Dims]:
    sizes, steps = stated_dims(shape), stated_dims(stride)
    if len(sizes) != len(steps):
        raise ValueError("a shape and its stride differ in length")
    return stated_dims([offset])[0], sizes, steps
