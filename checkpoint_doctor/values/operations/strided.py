"""Reads row-major values through other strides, as a tensor that is tied to them would."""

from math import prod

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.values.computed import operand_of, stored
from checkpoint_doctor.values.expression import Operand


def build(operand: Operand, *, shape: Dims, stride: Dims, offset: int = 0) -> Operand:
    valid = len(shape) == len(stride) and layout.as_dims((*shape, *stride, offset)) is not None
    if not valid or offset + layout.span(shape, stride) > prod(operand.shape):
        raise ValueError(f"the view reaches outside a tensor of shape {dims_text(operand.shape)}")
    host = operand if isinstance(operand, View) and operand.contiguous else stored(operand)
    start = host.offset_elements + offset
    return operand_of(host._replace(offset_elements=start, shape=shape, stride=stride))
