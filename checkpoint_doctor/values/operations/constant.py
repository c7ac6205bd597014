"""One number, or a list of them, given in the step itself."""

import numpy as np

from checkpoint_doctor.core.dtypes import dtype_named
from checkpoint_doctor.core.index import Storage, whole_view
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.values.arrays import number_type
from checkpoint_doctor.values.expression import Operand


def build(*, values: float | tuple[float, ...], dtype: str = "float32") -> Operand:
    element = dtype_named(dtype)
    if element is None or not element.is_number:
        raise ValueError(f"{dtype} is not a type of number")
    array = np.array(values, number_type(element))
    storage = Storage("constant", array.nbytes, element, MemoryBytes(array.tobytes()))
    return whole_view(storage, array.shape, element)
