"""Repairs as data. Rules propose edits; the planner applies them to an index."""

from dataclasses import dataclass

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.index import Tensor, View
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.layout import Dims


@dataclass(frozen=True, slots=True)
class Relayout:
    """Give the tensor, and all tied to it, a storage of their own; contiguous by default."""

    tensor: Tensor
    stride: Dims | None = None


@dataclass(frozen=True, slots=True)
class Reshape:
    """Add or remove dimensions of size 1."""

    tensor: Tensor
    shape: Dims


@dataclass(frozen=True, slots=True)
class Transpose:
    tensor: Tensor


@dataclass(frozen=True, slots=True)
class Cast:
    tensor: Tensor
    dtype: DType


@dataclass(frozen=True, slots=True)
class Rename:
    tensor: Tensor
    name: str


@dataclass(frozen=True, slots=True)
class Drop:
    tensor: Tensor


@dataclass(frozen=True, slots=True)
class DropEntry:
    """Leave out an entry of a dict that is no tensor, with all that is in it."""

    group: str
    name: str


@dataclass(frozen=True, slots=True)
class RenameEntry:
    """Rename an entry of a dict that is no tensor."""

    group: str
    name: str
    new_name: str


@dataclass(frozen=True, slots=True)
class Alias:
    """Add a key, beside the tensor and tied to it."""

    tensor: Tensor
    name: str


@dataclass(frozen=True, slots=True)
class Fill:
    """Add or replace a key. Without a view, the values come from the freshly built model."""

    group: str
    name: str
    view: View | None = None


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Write the container again, although no tensor changes."""


Edit = (
    Relayout
    | Reshape
    | Transpose
    | Cast
    | Rename
    | RenameEntry
    | Drop
    | DropEntry
    | Alias
    | Fill
    | Rewrite
)


def key_of(edit: Edit) -> str:
    """Return the key that an edit changes or adds. A rewrite has none."""
    if isinstance(edit, Rewrite):
        return ""
    if isinstance(edit, Alias):
        return join_key(edit.tensor.group or "", edit.name)
    return (
        join_key(edit.group, edit.name)
        if isinstance(edit, DropEntry | RenameEntry | Fill)
        else edit.tensor.key
    )


@dataclass(frozen=True, slots=True)
class Repair:
    safety: Safety
    # What it does, in the past tense: "made contiguous".
    action: str
    edits: tuple[Edit, ...]
