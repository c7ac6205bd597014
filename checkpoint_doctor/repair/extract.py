"""Reduces an index to a plain state dict: for `--extract`, and for formats without nesting."""

from collections.abc import Mapping
from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Group, GroupKind, Tensor
from checkpoint_doctor.core.keys import is_module_state, is_under, join_key
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.steps import Action, Repair, Step
from checkpoint_doctor.core.text import list_text, shorten
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.formats.pickled.describe import describe
from checkpoint_doctor.formats.pickled.slots import Slot, attribute_names, odd_keys
from checkpoint_doctor.matching.weights import are_weights, locate_weights
from checkpoint_doctor.pickles.nodes import Node, bytes_in


def extract_step(keys: Mapping[str, str], place: str | None, *, plain: bool) -> Step:
    """`keys` maps each new name to its key now.

    `place` has the `_metadata` and module state to keep. `plain` makes Parameters tensors.
    """
    arguments = (("plain", plain),) if place is None else (("place", place), ("plain", plain))
    return Step(Action.EXTRACT, tuple(keys.values()), tuple(keys), arguments=arguments)


def _group_at(checkpoint: Checkpoint, place: str | None) -> Group:
    if place is None or (not place and place not in checkpoint.groups):
        return Group("")
    return checkpoint.groups.get(place) or locate_weights(checkpoint, place, None).group


def apply_extract(checkpoint: Checkpoint, step: Step) -> Checkpoint:
    source = _group_at(checkpoint, step.argument("place"))
    others = {name: node for name, node in source.others.items() if is_module_state(name)}
    by_key = {tensor.key: tensor for tensor in reversed(checkpoint.tensors)}
    # `state_dict()` detaches a module's parameters.
    detach, plain = source.kind is GroupKind.MODULE, step.argument("plain")

    def moved(tensor: Tensor, key: str, group: str | None) -> Tensor:
        sheds = plain and group is not None and tensor.form is Form.DENSE
        sheds = sheds and isinstance(tensor.handle, Slot)
        if not sheds and (tensor.key, tensor.group) == (key, group):
            return tensor
        new = replace(tensor, key=key, group=group, name=tensor.name if group is None else key)
        if not sheds:
            return new
        learnt = tensor.requires_grad and not detach
        return replace(new, requires_grad=learnt, handle=None, subclass=None)

    skipped = len(source.path) + bool(source.path)
    flat = [
        moved(by_key[old], new, "") for old, new in zip(step.sources, step.targets, strict=True)
    ]
    inner = [
        moved(tensor, tensor.key[skipped:], None)
        for tensor in (checkpoint.tensors if others else ())
        if is_under(tensor.key, source.path) and tensor.key[skipped:].partition("/")[0] in others
    ]
    return replace(
        checkpoint,
        tensors=flat + inner,
        groups={"": Group("", others=others, modules=source.modules)},
        extras=dict.fromkeys(others, "<module state>"),
        optimizers=[],
        pickle=None,
        attachments={},
        document=None,
    )


def left_out(checkpoint: Checkpoint, step: Step) -> list[str]:
    """Name, by their outermost entries, what an extraction leaves behind."""
    source, kept = _group_at(checkpoint, step.argument("place")), set(step.sources)
    states = [join_key(source.path, name) for name in source.others if is_module_state(name)]
    kept_paths = {tensor.group or "" for tensor in checkpoint.tensors if tensor.key in kept}
    keys = [tensor.key for tensor in checkpoint.tensors if tensor.key not in kept]
    keys = [k for k in (*keys, *checkpoint.extras) if not any(is_under(k, s) for s in states)]
    keys += [name for name in checkpoint.attachments if name not in ("version", ".data/version")]

    def outermost(key: str) -> str:
        parts = key.split("/")
        paths = ("/".join(parts[: count + 1]) for count in range(len(parts)))
        outside = (
            p for p in paths if p not in kept and not any(is_under(k, p) for k in kept_paths)
        )
        return next(outside, key)

    return list(dict.fromkeys(outermost(k) if k else checkpoint.extras.get(k, k) for k in keys))


def shed_attributes(tensors: Mapping[str, Tensor]) -> list[str]:
    """Name the attributes, such as `w.gain`, that plain tensors would no longer have."""
    dense = (tensor for tensor in tensors.values() if tensor.form is Form.DENSE)
    return [f"{tensor.key}.{name}" for tensor in dense for name in attribute_names(tensor)]


def notes_on_attributes(attributes: list[str]) -> list[str]:
    note = f"The tensors' attributes were left out: {list_text(attributes, 6)}."
    return [note] if attributes else []


def _key_text(key: Node) -> str:
    data = bytes_in(key)
    return describe(key) if data is None else shorten(repr(data.read(0, 200)), 200)


def notes_on_keys(tensors: Mapping[str, Tensor]) -> list[str]:
    odd = odd_keys(list(tensors.values()))
    changes = [f'{_key_text(odd[t])} became "{name}"' for name, t in tensors.items() if t in odd]
    return [f"The output's keys are all strings, so {list_text(changes)}."] if changes else []


def extraction(
    checkpoint: Checkpoint, key: str | None, model: ModelIndex | None
) -> tuple[Repair | None, list[str]]:
    """Return what `--extract` does, with notes; None if the file is a plain state dict already."""
    weights, path = locate_weights(checkpoint, key, model), checkpoint.path
    packed = any(t.form is Form.QUANTIZED and "/#state/" in t.key for t in checkpoint.tensors)
    if packed and weights.group.kind is not GroupKind.MAPPING:
        raise DoctorError(
            f"{path} is a whole quantized model, whose state dict only its own code can make. If "
            "you trust the file, load it and save model.state_dict()."
        )
    weights.require_unambiguous(path)
    if not weights.tensors:
        raise DoctorError(
            f"{path} holds no state dict of tensors to extract. `ckpt-doctor inspect` shows what "
            "it holds; --key names a place."
        )
    tensors = {name or "tensor": tensor for name, tensor in weights.tensors.items()}
    step = extract_step({name: t.key for name, t in tensors.items()}, weights.path, plain=True)
    lost = [name for name in left_out(checkpoint, step) if name != weights.path]
    known = key is not None or (model is not None and not model.tensors.keys().isdisjoint(tensors))
    if lost and not (known or are_weights(weights)):
        raise DoctorError(
            f"{path} holds no weights, only counters or states such as {list_text(tensors)}, and "
            f"whatever reads it needs {list_text(lost)} as well. Nothing was written. To take the "
            f"tensors all the same, add --key {weights.path or '/'}."
        )
    # A flat file may still name classes, such as a tensor subclass, that a state dict need not.
    unusual = checkpoint.pickle and not DEFAULT_GLOBALS.issuperset(checkpoint.pickle.globals)
    is_flat = all((t.key, t.group) == (name, "") for name, t in tensors.items())
    if is_flat and not (lost or unusual or weights.group.kind is GroupKind.MODULE):
        return None, []
    notes = notes_on_keys(tensors) + notes_on_attributes(shed_attributes(tensors))
    action = "extracted the weights" + (f" from {weights.path}" if weights.path else "")
    return Repair(Cost.EXTRAS, action, (step,), tuple(lost)), notes
