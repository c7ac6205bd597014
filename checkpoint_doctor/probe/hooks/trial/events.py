"""What a trial's hooks tell the doctor, and what they are told."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

# The variable that holds a trial's `Terms`, as JSON.
TERMS = "CKPT_DOCTOR_TRIAL"


class Terms(TypedDict):
    seed: int
    least_progress: int
    # None lets it run to its end.
    seconds_after_progress: float | None


class ParsedOption(TypedDict):
    name: str
    # None of them for a positional argument, or for Hydra's `name=value`.
    flags: list[str]
    style: Literal["value", "switch", "positional", "override"]
    value: Any
    default: Any
    choices: list[Any]
    # For a switch: its value once it is given.
    given: Any


class ParsedOptions(TypedDict):
    kind: Literal["options"]
    argv: list[str]
    options: list[ParsedOption]
    # Whether the last argument takes all that follows it.
    takes_the_rest: bool


class Sketch(TypedDict):
    """A few numbers that stand for a tensor."""

    shape: tuple[int, ...]
    total: float
    norm: float
    values: tuple[float, ...]


class Called(TypedDict):
    """One of the first calls of a model after a load."""

    kind: Literal["called"]
    inputs: list[Sketch]
    outputs: list[Sketch]
    predicts: bool
    # Whether it drew random numbers.
    samples: bool


class Scored(TypedDict):
    """One of the first losses of a loaded model, before any optimizer step."""

    kind: Literal["scored"]
    loss: float


class Progress(TypedDict):
    kind: Literal["progress"]
    calls: int
    steps: int
    has_shown_enough: bool
    # The person's source files that were imported, and other text files that were read.
    sources: list[str]
    opened: list[str]
    # The installed modules that were imported.
    libraries: list[str]


class Unpickles(TypedDict):
    """The program is about to give a file to `torch.load`. The reply says whether it may."""

    kind: Literal["unpickles"]
    path: str
    is_unsafe: bool
