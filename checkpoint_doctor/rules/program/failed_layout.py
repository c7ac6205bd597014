"""An operation of a running program that fails on a tensor's layout."""

from typing import Literal, NamedTuple

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import dims_text

Operation = Literal["view", "written-view", "write", "save"]
_WORDS = {
    "view": Words(
        ".view() fails, because the tensor is not contiguous.",
        "Put .contiguous() before .view(), or use .reshape().",
    ),
    "written-view": Words(
        ".view() fails, because the tensor is not contiguous.",
        "The code may write through this view, and a copy would swallow that. Add .contiguous() "
        "where the tensor is made.",
    ),
    "write": Words(
        "The program writes to a tensor whose elements share memory.",
        "Add .clone() where the tensor is expanded.",
    ),
    "save": Words(
        "safetensors refuses to save a tensor that is not contiguous.",
        "Save the .contiguous() of each tensor.",
    ),
}


class StrideOrigin(NamedTuple):
    """A call that was seen to give these strides."""

    at: Location
    method: str
    # Arithmetic, `.to()` and a worker's queue keep the strides, but not the memory.
    shares_memory: bool


class FailedOnLayout(Facts):
    """`operation` failed on a tensor of this `shape` and `stride`, if the tensor was found."""

    rules = ("non-contiguous", "expanded")
    told_apart_by = ("operation",)
    operation: Operation
    shape: Dims | None
    stride: Dims | None
    origin: StrideOrigin | None

    def words(self, reader: Reader) -> Words:
        message, hint = _WORDS[self.operation]
        if self.shape is not None and self.stride is not None:
            message += f" It has shape {dims_text(self.shape)} and stride {dims_text(self.stride)}."
        if self.origin is not None:
            verb = "comes from" if self.origin.shares_memory else "has the strides of the result of"
            message += f" It {verb} {self.origin.method}() at {self.origin.at}."
        return Words(message, hint)
