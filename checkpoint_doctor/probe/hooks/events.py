"""What the hooks tell the doctor. Both sides read these types; only plain data is sent."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Line = tuple[str, int]
# The innermost line first.
Stack = list[Line]
Dims = tuple[int, ...]
# A shape and a stride.
Strided = tuple[Dims, Dims]
# A model, as `describe` gives it.
Description = dict[str, Any]
PartKind = Literal["weights", "optimizer", "dict", "module", "tensor", "none", "other"]


class Located(TypedDict):
    stack: Stack
    # The checkpoint that it concerns.
    path: str | None


class WatchedCall(Located):
    """A call that may have failed. Its error counts once an `Uncaught` has the same token."""

    token: str
    text: str | None


class Tally(TypedDict):
    kind: Literal["counted"]
    what: Literal["process", "load", "optimizer"]


class HookFailed(TypedDict):
    kind: Literal["hook-failed"]
    text: str


class Uncaught(TypedDict):
    kind: Literal["uncaught"]
    token: str | None
    error: str
    text: str
    stack: Stack


class Mended(TypedDict):
    kind: Literal["mended"]
    token: str


class FileUse(Located):
    """A file was read, mapped to the CPU as it was read, not found, or saved and not examined."""

    kind: Literal["opened", "mapped", "absent", "unexamined"]


class LackingName(TypedDict):
    """The module, or the name in one, that a pickle asked for in vain."""

    module: str
    name: str | None
    # What is imported as its package: a library with its version, or a path.
    package: str | None


class FailedRead(WatchedCall):
    kind: Literal["read"]
    loader: str
    # Of a checkpoint that is in memory, which the question `read` then hands out.
    size: int | None
    lacking: LackingName | None


class FileSaved(Located):
    kind: Literal["save"]
    size: int | None
    unregistered: list[dict[str, Any]]
    # Whether it holds neither a model nor an optimizer.
    is_data: bool


class FailedFolder(WatchedCall):
    """The reply is False if an earlier event explains the error better."""

    kind: Literal["folder"]
    loader: str
    library: str
    is_resumed: bool
    # Whether an event within the loader has already reported the error.
    is_known: bool


class ContentPart(TypedDict):
    kind: PartKind
    type_name: str
    keys: list[str] | None
    # The classes of a module's layers.
    layers: list[str]


# By the keys that lead to each part.
Contents = dict[tuple[str, ...], ContentPart]


class Misuse(WatchedCall):
    """The program failed on the part `at` of what it had loaded."""

    kind: Literal["misuse"]
    contents: Contents
    at: tuple[str, ...]
    key: str | None
    error: str | None


class OutdatedLayer(WatchedCall):
    kind: Literal["outdated-layer"]
    layer: str
    attribute: str
    default: str | None
    library: str | None


class Objections(TypedDict):
    """What a loader objected to, in the form of a trial load's result."""

    missing: list[str]
    unexpected: list[str]
    mismatched: list[str]
    error: str | None


class DictOutline(TypedDict):
    # Each tensor's number, dtype, shape and form.
    tensors: dict[str, tuple[int, str, Dims, str]]
    others: list[str]
    versions: dict[str, Any] | None


class ModelLoad(WatchedCall):
    model: Description | None
    # The lines that built each tensor which is still as initialised.
    built: dict[str, Stack]


class StateDictLoad(ModelLoad):
    """The reply describes the state dict to load instead, if there is one."""

    kind: Literal["load"]
    groups: dict[str, DictOutline]
    objections: Objections
    # Where in its file the state dict lay, unless that is the top or it was edited.
    place: str | None
    is_strict: bool
    # Whether safetensors' `load_model` raises an error of its own for what is left out.
    is_enforced: bool
    # The ledger's tokens, by name.
    slots: dict[str, str]
    may_mend: bool


class FailedPretrained(ModelLoad):
    kind: Literal["pretrained"]
    objections: Objections | None


class AdapterStep(TypedDict):
    """What one model made of its part of an adapter."""

    name: str
    model: Description | None
    # How many PeftModels lie within each other.
    wrappers: int
    # How many LoRA matrices the model has for this adapter, and those that got no values.
    factors: int
    missing: list[str]
    unexpected: list[str]
    # The adapter's shape, and the model's.
    mismatched: dict[str, tuple[Dims, Dims]]
    saves_modules: bool


class AdapterLoad(WatchedCall):
    kind: Literal["adapter"]
    loader: str
    # None if the loader was given a path.
    keys: list[str] | None
    # Only those that went wrong. `model` is there if none did.
    steps: list[AdapterStep]
    model: Description | None


class StateLoad(WatchedCall):
    # The class of what takes the state, and the state's keys.
    name: str
    entries: list[str]


class ParameterGroup(TypedDict):
    settings: dict[str, object]
    names: list[str]


class LiveGroup(ParameterGroup):
    layouts: list[Strided | None]


class SavedGroup(ParameterGroup):
    states: list[dict[str, Strided]]


class OptimizerLoad(StateLoad):
    """The reply says whether the state may be laid out like its parameters."""

    kind: Literal["optimizer"]
    groups: list[LiveGroup]
    saved_groups: list[SavedGroup]
    # The settings that the optimizer had, and has lost by the load.
    lacking: list[str]
    # The parameters of each of torch's classes.
    classes: dict[str, list[str]]


class SchedulerLoad(StateLoad):
    kind: Literal["scheduler"]
    own: list[str]
    # The state's, and the optimizer's.
    group_counts: tuple[int, int]
    classes: dict[str, list[str]]


class ScalerLoad(StateLoad):
    kind: Literal["scaler"]
    is_enabled: bool


class StrideCall(TypedDict):
    """A call whose result was not contiguous."""

    line: Line
    method: str
    stride: Dims
    # With the tensor that is asked about.
    shares_memory: bool


class WorkerCall(TypedDict):
    kind: Literal["worker-call"]
    call: StrideCall


class OnTensor(WatchedCall):
    tensor: Strided | None
    # The latest first.
    calls: list[StrideCall]


class FailedOperation(OnTensor):
    """With no `text`, the hook offers to make a copy, and the reply says whether it may."""

    kind: Literal["view", "write"]


class RefusedSave(OnTensor):
    """The reply says whether copies may be saved."""

    kind: Literal["refusal"]
    shared: list[list[str]]
    strided: list[str]


class AbsentDevice(WatchedCall):
    """With no `text`, the hook offers to stay on the CPU, and the reply says whether it may."""

    kind: Literal["device"]


class CopyWritten(TypedDict):
    """The program has written through a view that was mended with a copy."""

    kind: Literal["written"]
    line: Line


class Weight(TypedDict):
    """Where one of a model's tensors has its values from."""

    name: str
    # The token of its layer.
    layer: str
    # `changed`: neither a file nor an initialiser gave these values, as after a merge or a step.
    origin: Literal["file", "initial", "changed"]
    path: str | None
    key: str | None
    shape: Dims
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
    model: Description | None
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
