"""What an optimizer's `save_state_dict` writes in TorchSharp, read as torch's `state_dict()`.

The file has the optimizer's name, the counts of groups and of parameters, each group's settings,
and each parameter's state. It does not say which parameters are in which group.
"""

import struct
from typing import NamedTuple

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import DamageError, cut_short, malformed
from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Storage, Tensor, whole_view
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.source import MemoryBytes
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.reader import Cursor
from checkpoint_doctor.formats import torchsharp
from checkpoint_doctor.formats.interface import Blueprint, Candidate, Format
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.stated import SHAPE_ERRORS
from checkpoint_doctor.pickles.nodes import Dict, Node, Pickle, fields_of


class _Kind(NamedTuple):
    # torch's names for the settings, in the file's order, each with its `struct` codes.
    settings: dict[str, str]
    # The tensors that every parameter has, after its count of steps.
    moments: tuple[str, ...]
    # The one that it may have.
    optional: str


_RATES = {"initial_lr": "d", "lr": "d"}
_ADAM = _Kind(
    _RATES | {"betas": "dd", "eps": "d", "weight_decay": "d", "amsgrad": "?", "maximize": "?"},
    ("exp_avg", "exp_avg_sq"),
    "max_exp_avg_sq",
)
_SGD = _Kind(
    _RATES
    | {"momentum": "d", "dampening": "d", "weight_decay": "d", "nesterov": "?", "maximize": "?"},
    (),
    "momentum_buffer",
)
_KINDS = {"SGD": _SGD, "Adam": _ADAM, "AdamW": _ADAM}
_DECOUPLED = "decoupled_weight_decay"
# These say how torch computes a step, and not what it computes.
_OF_TORCH_ALONE = {"foreach", "fused", "capturable", "differentiable", "param_names"}
_FLOAT32 = DTYPES["float32"]


def _dict(entries: dict[str, Node] | dict[int, Node]) -> Dict:
    return Dict([item for pair in entries.items() for item in pair])


def read(candidate: Candidate) -> Listing | None:
    head = candidate.head
    name = head[1 : 1 + head[0]].decode("latin1") if head else ""
    # Text has a letter or a space where the count of groups is.
    if name not in _KINDS or not b"\0" < head[1 + len(name) : 2 + len(name)] < b" ":
        return None
    cursor, tensors = Cursor(candidate.source, 1 + len(name)), Listing(TORCHSHARP_OPTIMIZER.name)
    try:
        group_count, count = (torchsharp.take_number(cursor, limits.TENSORS) for _ in range(2))
        groups = [_take_group(cursor, name) for _ in range(group_count)]
        states = {n: _take_state(cursor, _KINDS[name], tensors, n) for n in range(count)}
    except (ValueError, KeyError) as error:
        template = "The state is broken near byte {offset_bytes:,}."
        raise malformed(template, offset_bytes=cursor.position) from error
    if cursor.remaining < 0:
        raise cut_short("The file lacks {missing_bytes:,} bytes.", missing_bytes=-cursor.remaining)
    listing = Listing(TORCHSHARP_OPTIMIZER.name, storages=tensors.storages)
    if cursor.remaining:
        listing.neighbours = (f"{cursor.remaining:,} bytes after its end",)
    if group_count > 1:
        listing.notes.append(
            f"The file does not say how its parameters are divided into {group_count} groups."
        )
    for number, group in enumerate(groups):
        group["params"] = [] if number else list(range(count))
    state = _dict({number: _dict(entry) for number, entry in states.items() if entry})
    root = _dict({"state": state, "param_groups": list(map(_dict, groups))})
    enter_pickle(listing, Pickle(root))
    listing.pickle = None
    return listing


def _take_group(cursor: Cursor, name: str) -> dict[str, Node]:
    taken = {key: cursor.unpack(f"<{codes}") for key, codes in _KINDS[name].settings.items()}
    group = {key: values if len(values) > 1 else values[0] for key, values in taken.items()}
    return group if name == "SGD" else group | {_DECOUPLED: name == "AdamW"}


def _take_state(cursor: Cursor, kind: _Kind, tensors: Listing, number: int) -> dict[str, Node]:
    views = {}
    if kind.moments:
        # torch counts its steps in a float.
        data = MemoryBytes(struct.pack("<f", *cursor.unpack("<q")))
        step = whole_view(Storage(f"{number}/step", 4, _FLOAT32, data), (), _FLOAT32)
        views["step"] = tensors.add("step", step).view
    for name in kind.moments:
        views[name] = torchsharp.take_tensor(cursor, tensors, f"{number}/{name}").view
    if cursor.unpack("<?")[0]:
        views[kind.optional] = torchsharp.take_tensor(cursor, tensors, str(number)).view
    return {name: plain_tensor(view) for name, view in views.items()}


class _Outline(NamedTuple):
    name: str
    groups: list[dict[str, Node]]
    states: list[dict[str, Tensor]]


def _outline(checkpoint: Checkpoint) -> _Outline:
    """Raises ValueError with what keeps this from being such a file."""
    root = fields_of(checkpoint.document.root) if isinstance(checkpoint.document, Pickle) else {}
    if root.keys() != {"state", "param_groups"} or len(checkpoint.optimizers) != 1:
        raise ValueError("it is not an optimizer's state_dict() alone")
    groups = list(map(fields_of, root["param_groups"]))
    name = "SGD" if groups and "dampening" in groups[0] else "Adam"
    kind = _KINDS[name]
    known = {*kind.settings, *_OF_TORCH_ALONE, "params", _DECOUPLED}
    for group in groups or [{}]:
        if odd := sorted(
            (group.keys() - known)
            | (kind.settings.keys() - group.keys() - {"initial_lr", "maximize"})
        ):
            raise ValueError(f"its settings differ from SGD's and Adam's in {list_text(odd)}")
    if name == "Adam":
        decoupled = {group.get(_DECOUPLED) is True for group in groups}
        if len(decoupled) > 1 or any(_DECOUPLED not in group for group in groups):
            raise ValueError(
                "it does not say whether it is Adam or AdamW. Load it into that optimizer with "
                "a recent torch, and save it again"
            )
        name = "AdamW" if True in decoupled else name
    by_id: dict[str | None, dict[str, Tensor]] = {}
    for tensor in checkpoint.tensors:
        by_id.setdefault(tensor.group, {})[tensor.name] = tensor
    ids = [number for group in checkpoint.optimizers[0].groups for number in group]
    states = [by_id.pop(f"state/{number}", {}) for number in ids]
    if by_id or ids != list(map(str, range(len(ids)))):
        raise ValueError("its states are not numbered from 0, or its settings hold tensors")
    wanted = {"step", *kind.moments} if kind.moments else set()
    for number, state in enumerate(states):
        if state.keys() - {kind.optional} != wanted:
            raise ValueError(
                f"parameter {number} has {list_text(state) or 'no state'}, and TorchSharp needs "
                f"{list_text(sorted(wanted or [kind.optional]))} as tensors for every parameter"
            )
    return _Outline(name, groups, states)


def check_conversion(checkpoint: Checkpoint) -> list[str]:
    if checkpoint.format != TORCHSHARP_OPTIMIZER.name:
        write(checkpoint)
        groups = _outline(checkpoint).groups
        unkept = sorted({key for group in groups for key in _OF_TORCH_ALONE if group.get(key)})
        note = f"Not kept, since TorchSharp has no place for it: {list_text(unkept)}."
        return [note] if unkept else []
    if any(len(optimizer.groups) > 1 for optimizer in checkpoint.optimizers):
        raise DoctorError(
            f"{checkpoint.path}: the file does not say which parameters are in which of its "
            "groups, and torch's must. Nothing was written. Save it from TorchSharp with "
            "TorchSharp.PyBridge instead."
        )
    return []


def write(checkpoint: Checkpoint) -> Blueprint:
    try:
        return _blueprint(_outline(checkpoint))
    except (*SHAPE_ERRORS, struct.error, DamageError) as error:
        cause = error if isinstance(error, ValueError) else "a setting or a step is not a number"
        raise DoctorError(
            f"{checkpoint.path} cannot become a TorchSharp optimizer's file: {cause}. Nothing was "
            "written."
        ) from error


def _blueprint(outline: _Outline) -> Blueprint:
    blueprint, kind = Blueprint(), _KINDS[outline.name]
    counts = map(torchsharp.number_bytes, (len(outline.groups), len(outline.states)))
    blueprint.append(bytes([len(outline.name)]) + outline.name.encode() + b"".join(counts))
    for group in outline.groups:
        settings = {"initial_lr": group["lr"], "maximize": False} | group
        for key, codes in kind.settings.items():
            values = settings[key] if len(codes) > 1 else [settings[key]]
            blueprint.append(struct.pack(f"<{codes}", *values))
    for state in outline.states:
        if kind.moments:
            blueprint.append(struct.pack("<q", _steps_in(state["step"])))
        for name in kind.moments:
            torchsharp.append_tensor(blueprint, state[name])
        blueprint.append(struct.pack("<?", kind.optional in state))
        if kind.optional in state:
            torchsharp.append_tensor(blueprint, state[kind.optional])
    return blueprint


def _steps_in(tensor: Tensor) -> int:
    view = tensor.view
    if (view.dtype, view.shape) != (_FLOAT32, ()) or not (view.storage and view.storage.data):
        raise ValueError(f"{tensor.key} is not a single float32")
    return int(struct.unpack("<f", view.storage.data.read(view.byte_range[0], 4))[0])


TORCHSHARP_OPTIMIZER = Format(
    name="torchsharp-optimizer",
    loader="an optimizer's load_state_dict in TorchSharp",
    gives="other",
    read=read,
    write=write,
    holds=torchsharp.TORCHSHARP.holds,
    keeps_objects=True,
    keeps_every_entry=False,
    holds_state_dict=False,
    check_conversion=check_conversion,
)
