"""What we and our worker process say to each other. It is pickled, but never a checkpoint."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.model.spec import ModelSpec


class Placement(Enum):
    META = auto()
    # Buffers get their values; parameters, which take the memory, do not.
    BUFFERS = auto()
    CPU = auto()


@dataclass(frozen=True, slots=True)
class Build:
    spec: ModelSpec
    placement: Placement


@dataclass(frozen=True, slots=True)
class Export:
    names: tuple[str, ...]
    path: str


class Exported(NamedTuple):
    """Where a tensor's row-major bytes are in the exported file."""

    offset: int
    shape: Dims
    dtype: DType


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    traceback: str
    # Whether the model's own code raised, so that another placement may fare better.
    worth_retrying: bool
