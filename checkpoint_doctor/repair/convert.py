"""Decides the output's format, and fits an index to what that format can hold."""

from dataclasses import replace

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.edits import Relayout
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, tie_groups
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.suffixes import format_named_by, suffix_misleads
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.repair.apply import apply_edits
from checkpoint_doctor.repair.extract import as_state_dict, left_out

TARGETS = {
    "torch": "torch-zip",
    "safetensors": "safetensors",
    "npz": "npz",
    "libtorch": "torchscript",
    "torchsharp": "torchsharp",
}
_LIBTORCH_FORMATS = ("torchscript", "libtorch-pickle")


def target_format(to: str) -> str:
    if to not in TARGETS:
        raise DoctorError(f"--to takes {list_text(TARGETS, 9)}, not {to}.{suggestion(to, TARGETS)}")
    return TARGETS[to]


def default_format(source: Format, path: str, *, extract: bool, in_place: bool) -> str:
    """Return the format that the output's name and the input imply."""
    own = source.successor or source.name
    if extract and (own in (*_LIBTORCH_FORMATS, "npy") or FORMATS[own].write is None):
        own = TARGETS["torch"]
    named = format_named_by(path)
    if named is None or (in_place and not suffix_misleads(path, own)):
        return own
    return (
        own
        if named == "torch" and own in ("torch-legacy", *_LIBTORCH_FORMATS)
        else TARGETS.get(named, named)
    )


def converted(
    checkpoint: Checkpoint, target: Format, *, flat: bool, notes: list[str]
) -> Checkpoint:
    """Move an index to another format. `flat` asks for a state dict whatever the format."""
    source = FORMATS[checkpoint.format]
    if source is not target and not (source.keeps_objects and target.keeps_objects):
        flat = True
    if (source.name == "torchscript") != (target.name == "torchscript"):
        flat = True
    if flat:
        checkpoint = _flattened(checkpoint, target, notes)
    if source is not target:
        _note_bookkeeping(checkpoint, target, notes)
    return replace(
        checkpoint,
        format=target.name,
        metadata=checkpoint.metadata if target.keeps_metadata else {},
    )


def _flattened(checkpoint: Checkpoint, target: Format, notes: list[str]) -> Checkpoint:
    tensors, state = checkpoint.tensors, optimizer_state(checkpoint)
    if [(tensor.key, tensor.group) for tensor in tensors] == [("", None)] and not checkpoint.extras:
        if target.holds_bare_tensor or target.name.startswith("torch-"):
            return replace(checkpoint, document=None, pickle=None, attachments={})
        notes.append("The bare tensor was given the name `tensor`.")
        return as_state_dict(checkpoint, {"tensor": tensors[0]})
    paths = {tensor.group for tensor in tensors}
    group = checkpoint.groups.get(next(iter(paths)) or "") if len(paths) == 1 else None
    if "" in paths and target.keeps_objects:
        # Module state, such as `_extra_state`, is part of a state dict.
        group, tensors = checkpoint.groups[""], [t for t in tensors if t.group is not None]
    named = {t.name if group else t.key: t for t in tensors if t not in state}
    result = as_state_dict(checkpoint, named, group)
    lost = left_out(checkpoint, result)
    if not target.keeps_objects or target.name == "torchscript":
        lost += list(result.groups[""].others)
    if lost:
        step = "Add --extract to write the weights alone"
        if all(map(is_module_state, lost)):
            step = "The model needs these, so keep to the torch format"
        raise DoctorError(
            f"{checkpoint.path}: the output ({target.name}) cannot hold {list_text(lost, 6)}. "
            f"Nothing was written. {step}, or leave entries out with --drop."
        )
    if paths - {"", None}:
        how = f"taken out of `{group.path}`" if group else "named by their whole paths"
        notes.append(f"The output has no nesting, so the tensors were {how}.")
    return result


def _note_bookkeeping(checkpoint: Checkpoint, target: Format, notes: list[str]) -> None:
    tensors, plain = checkpoint.tensors, not target.keeps_views
    has_modules = any(group.modules for group in checkpoint.groups.values())
    lost = {
        "`_metadata`": has_modules and (plain or target.name == "torchscript"),
        "requires_grad": plain and any(tensor.requires_grad for tensor in tensors),
        "device tags": plain and any(tensor.device != "cpu" for tensor in tensors),
        "tensor subclasses": plain and any(tensor.subclass for tensor in tensors),
        f"the metadata ({list_text(checkpoint.metadata)})": checkpoint.metadata
        and not target.keeps_metadata,
    }
    if any(lost.values()):
        notes.append(
            f"Not kept, since {target.name} has no place for it: "
            f"{list_text(filter(lost.get, lost), 9)}."
        )
    if plain and tie_groups(tensors):
        notes.append(f"{target.name} cannot share memory, so each tied key holds its own copy.")


def settled_for(checkpoint: Checkpoint, target: Format) -> Checkpoint:
    """Give each tensor exactly one row-major storage, if the format knows nothing else."""
    _refuse_what_does_not_fit(checkpoint, target)
    if target.keeps_views:
        return checkpoint
    return apply_edits(checkpoint, (Relayout(t) for t in checkpoint.tensors if not _is_plain(t)))


def _is_plain(tensor: Tensor) -> bool:
    view, storage = tensor.view, tensor.view.storage
    if tensor.form is Form.FOREIGN:
        return True
    whole = storage is not None and storage.size_bytes == view.size_bytes and not storage.big_endian
    usual = view.stride == layout.contiguous_stride(view.shape)
    return whole and usual and not (view.conj or view.neg)


def _refuse_what_does_not_fit(checkpoint: Checkpoint, target: Format) -> None:
    if target.write is None:
        raise DoctorError(
            f"{checkpoint.path}: {target.name} files are read but not written. Name an output that "
            "ends in .safetensors or .pt; add --extract if it asks for that."
        )
    if not checkpoint.tensors and not (target.keeps_objects or target.keeps_metadata):
        raise DoctorError(
            f"{checkpoint.path}: no tensor is left, and {target.name} needs at least one. Nothing "
            "was written."
        )
    for tensor in checkpoint.tensors:
        forms = set(Form) - {Form.FOREIGN} if target.keeps_views else {Form.DENSE, Form.FOREIGN}
        if tensor.form not in forms:
            problem = f"is a {tensor.form} tensor ({tensor.view.dtype})"
        elif not target.holds(tensor.view.dtype) and (
            tensor.view.storage or not target.keeps_views
        ):
            problem = f"is {tensor.view.dtype}"
        elif not target.holds_name(tensor.name):
            raise DoctorError(
                f"{checkpoint.path}: {target.name} cannot hold the name {tensor.name}. Nothing was "
                "written. Change it with --rename, or choose another format."
            )
        else:
            continue
        raise DoctorError(
            f"{checkpoint.path}: {tensor.key} {problem}, which {target.name} cannot hold. Nothing "
            "was written. Choose another format (--to torch holds the most), or use --dtype or "
            "--drop."
        )
