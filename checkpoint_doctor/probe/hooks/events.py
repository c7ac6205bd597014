"""What the hooks tell the doctor. Both sides read these types; only plain data is sent."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Line = tuple[str, int]
# The innermost line first.
Stack = list[Line]


class Weight(TypedDict):
    """Where one of a model's tensors has its values from."""

    name: str
    # The token of its layer.
    layer: str
    # `changed`: neither a file nor an initialiser gave these values, as after a merge or a step.
    origin: Literal["file", "initial", "changed"]
    path: str | None
    key: str | None
    shape: tuple[int, ...]
    # 0 for a buffer, and for the second name of a tie.
    parameter_count: int
    # Whether a loader was called on a module that it is in.
    is_offered: bool
    # The line that initialised it, if that was seen.
    initialised_at: Line | None
    # The load that it had its values from, before it was initialised again.
    loaded_at: Stack | None


class Account(TypedDict):
    """The ledger of one model. It replaces the earlier accounts of the model and of its parts."""

    kind: Literal["account"]
    token: str
    replaces: list[str]
    name: str
    # By a token that a tensor keeps when its layer is wrapped or moved.
    weights: dict[str, Weight]
    # The keys of its files that no weight has, by file.
    unplaced: dict[str, list[str]]
    # The latest file that was meant for it, and the lines that read or loaded that.
    path: str | None
    stack: Stack
    # Its file's tensors went into another model, which was freed before it ran.
    is_discarded: bool
    # As `describe` gives it, if some weights are as initialised.
    model: dict[str, Any] | None
    # The lines that built those.
    built: dict[str, Stack]


class Ran(TypedDict):
    """A model's first call."""

    kind: Literal["ran"]
    token: str
    # False if only some of its layers were called, or the call failed.
    is_complete: bool
    # In eval mode, or without gradients.
    predicts: bool
    # The tokens of the layers that were called, without those that only make a further output.
    used: list[str]


class Stepped(TypedDict):
    """An optimizer has begun to change the weights, so the accounts so far are final."""

    kind: Literal["stepped"]
