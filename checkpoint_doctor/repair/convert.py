"""Decides the output's format, and fits an index to what that format can hold."""

from dataclasses import replace

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, GroupKind, Tensor, tie_groups
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.steps import Action, Step, lay_out
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.naming import format_named_by, suffix_misleads
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.torch_zip import TORCH_ZIP
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.repair.extract import (
    extract_step,
    left_out,
    notes_on_attributes,
    notes_on_keys,
    shed_attributes,
)


def default_format(source: Format, path: str, *, extract: bool, in_place: bool) -> str:
    """Return the format that the output's name and the input imply."""
    kept = FORMATS[source.successor or source.name]
    if extract and (kept.write is None or not kept.holds_state_dict):
        kept = TORCH_ZIP
    named = format_named_by(path)
    if named is None or (in_place and not suffix_misleads(path, kept.name)):
        return kept.name
    # A suffix such as .pt does not choose among the formats that go by it.
    return kept.name if named.family and kept.family else named.name


def conversion(
    checkpoint: Checkpoint,
    target: Format,
    *,
    flat: bool,
    may_drop_attributes: bool,
    keeps_nesting: bool = False,
) -> tuple[list[Step], list[str]]:
    """Return the steps that move an index to another format, with notes on what that changes.

    `flat` asks for a state dict whatever the format.
    `keeps_nesting` is for a pipeline, whose components go to files of their own.
    """
    source = FORMATS[checkpoint.format]
    loses_objects = source is not target and not (source.keeps_objects and target.keeps_objects)
    flat = not keeps_nesting and (flat or loses_objects or source.is_program != target.is_program)
    steps, notes = _flattening(checkpoint, target, may_drop_attributes) if flat else ([], [])
    if source is not target:
        notes += source.check_conversion(checkpoint) + target.check_conversion(checkpoint)
        steps.append(Step(Action.CONVERT, arguments=(("format", target.name),)))
        _note_bookkeeping(checkpoint, target, notes)
    return steps, notes


def apply_convert(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    target = FORMATS[step.argument("format")]
    metadata = checkpoint.metadata if target.keeps_metadata else {}
    return replace(checkpoint, format=target.name, metadata=metadata)


def _flattening(
    checkpoint: Checkpoint, target: Format, may_drop_attributes: bool
) -> tuple[list[Step], list[str]]:
    tensors, state = checkpoint.tensors, optimizer_state(checkpoint)
    keeps_objects = target.keeps_objects and not target.is_program
    if [(tensor.key, tensor.group) for tensor in tensors] == [("", None)] and not checkpoint.extras:
        named = {"tensor": tensors[0]}
        if keeps_objects:
            return [], []
        notes = _dropping_attributes(checkpoint, named, target, may_drop_attributes)
        if target.holds_bare_tensor:
            return [], notes
        notes.append("The bare tensor was given the name `tensor`.")
        return [extract_step({"tensor": ""}, None, plain=True)], notes
    paths = {tensor.group for tensor in tensors}
    group = checkpoint.groups.get(next(iter(paths)) or "") if len(paths) == 1 else None
    if "" in paths and target.keeps_objects:
        # Module state, such as `_extra_state`, is part of a state dict.
        group, tensors = checkpoint.groups[""], [t for t in tensors if t.group is not None]
        tensors = [t for t in tensors if not is_module_state((t.group or "").partition("/")[0])]
    named = {t.name if group else t.key: t for t in tensors if t not in state}
    is_module = group is not None and group.kind is GroupKind.MODULE
    keys = {name: tensor.key for name, tensor in named.items()}
    step = extract_step(keys, group.path if group else None, plain=is_module or not keeps_objects)
    lost = left_out(checkpoint, step)
    if group is not None and not keeps_objects:
        lost += filter(is_module_state, group.others)
    if lost:
        way = "Add --extract to write the weights alone"
        if all(map(is_module_state, lost)):
            way = "The model needs these, so keep to the torch format"
        raise DoctorError(
            f"{checkpoint.path}: the output ({target.name}) cannot hold {list_text(lost, 6)}. "
            f"Nothing was written. {way}, or leave entries out with --drop."
        )
    notes = notes_on_keys(named)
    if step.argument("plain"):
        notes += _dropping_attributes(checkpoint, named, target, may_drop_attributes)
    if paths - {"", None}:
        how = f"taken out of `{group.path}`" if group else "named by their whole paths"
        notes.append(f"The output has no nesting, so the tensors were {how}.")
    return [step], notes


def _dropping_attributes(
    checkpoint: Checkpoint, tensors: dict[str, Tensor], target: Format, may_drop_attributes: bool
) -> list[str]:
    """Return notes, or refuse. Private attributes are a library's; others may be the user's."""
    attributes = shed_attributes(tensors)
    public = [name for name in attributes if not name.rpartition(".")[2].startswith("_")]
    if public and not may_drop_attributes:
        raise DoctorError(
            f"{checkpoint.path}: the output ({target.name}) cannot hold a tensor's attributes: "
            f"{list_text(public, 6)}. Nothing was written. Add --extract to write the values alone."
        )
    return notes_on_attributes(attributes)


def _note_bookkeeping(checkpoint: Checkpoint, target: Format, notes: list[str]) -> None:
    tensors, plain = checkpoint.tensors, not target.keeps_views
    has_modules = any(group.modules for group in checkpoint.groups.values())
    lost = {
        "`_metadata`": has_modules and (plain or target.is_program),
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


def row_major_steps(checkpoint: Checkpoint, target: Format) -> list[Step]:
    """Give each tensor exactly one row-major storage, if the format knows nothing else."""
    _refuse_what_does_not_fit(checkpoint, target)
    tensors = () if target.keeps_views else checkpoint.tensors
    return [lay_out(tensor.key) for tensor in tensors if not _is_plain(tensor)]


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
