"""What a drill's hooks tell the doctor."""

from __future__ import annotations

from typing import Literal, TypedDict, Union

from ..events import Stack

# The variable that turns these hooks on. It lists, as JSON, the files to resume from.
DRILL = "CKPT_DOCTOR_DRILL"

# Checksums by name. Two models of one class have the same names, so a name may have several.
Digests = dict[str, list[str]]


class Saving(TypedDict):
    """The program is about to save, or has asked an optimizer for its state."""

    kind: Literal["saving"]
    steps: int
    time: float
    path: str | None
    # Of `weights`, `optimizer` and `bytes`. The last stands for contents that were not seen.
    parts: list[str]
    is_written: bool
    in_background: bool
    # Where each value is in the file, by its checksum; a scheduler by its entries.
    places: dict[str, str]


class Stepping(TypedDict):
    """An optimizer is about to step. The reply says whether to measure that step."""

    kind: Literal["stepping"]
    rank: int
    # The number of steps before it.
    steps: int


class Held(TypedDict):
    """The state that a step begins with."""

    # The models that an optimizer trains, and then other models and averaged weights.
    weights: Digests
    others: Digests
    optimizer: Digests
    # Equal for the steps of one optimizer.
    optimizer_id: int
    rates: list[float]
    settings: dict[str, float]
    # By a scheduler's class: the rates that it would go on to set.
    schedules: dict[str, list[list[float]]]
    scalers: list[list[float]]
    # By a scheduler's class: the key of its state in `places`.
    schedule_keys: dict[str, str]
    # The lines that loaded a kind of state, a generator, or a tensor (by `NAME CHECKSUM`); and as
    # `file` those that read the checkpoint.
    restored_at: dict[str, Stack]


class Measured(TypedDict):
    kind: Literal["measured"]
    rank: int
    steps: int
    held: Held
    # The names of the tensors whose layers ran, and of the buffers that a forward pass may have
    # changed before they were measured.
    used: list[str]
    late: list[str]
    # The inputs of the first forward pass that was trained on. None if none was seen.
    batch: list[str] | None
    # Whether a DataLoader was started since the step before.
    starts_loader: bool
    # By generator: its state after the save or the step before, at that pass, and after this step.
    random: dict[str, tuple[str, str, str]]
    gradient_norm: float


DrillEvent = Union[Saving, Stepping, Measured]
