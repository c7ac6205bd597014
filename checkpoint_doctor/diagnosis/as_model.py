"""Describes a checkpoint's weights as the model that would take them, for a manifest."""

from dataclasses import replace

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, tie_groups
from checkpoint_doctor.core.keys import is_module_state
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.matching.weights import Weights


def as_model(checkpoint: Checkpoint, weights: Weights) -> ModelIndex:
    names = {tensor: name for name, tensor in weights.tensors.items()}
    firsts = {tensor: names[tied[0]] for tied in tie_groups(list(names)) for tensor in tied[1:]}
    tensors = {}
    for tensor, name in names.items():
        view = tensor.view
        # A state dict does not say which tensors are parameters.
        learnt = view.dtype.kind is Kind.FLOAT and not tensor.leaf.startswith("running_")
        stride = view.stride if tensor.strided else None
        tensors[name] = ModelTensor(
            name, view.dtype, view.shape, stride, firsts.get(tensor), learnt, learnt
        )
    for dropped, kept in recorded_ties(checkpoint).items():
        tensors[dropped] = replace(tensors[kept], name=dropped, tied_to=kept)
    return ModelIndex(
        checkpoint.path, tensors, other_keys=tuple(filter(is_module_state, weights.group.others))
    )


def with_hashes(
    index: ModelIndex, tensors: dict[str, Tensor], checkpoint: Checkpoint
) -> ModelIndex:
    from checkpoint_doctor.diagnosis.interleaved import contiguous_copies
    from checkpoint_doctor.values.devices import engine_for
    from checkpoint_doctor.values.reading import read_values

    values = read_values(checkpoint, engine_for())
    if values.scan.damaged():
        raise DoctorError(
            f"{checkpoint.path} fails its checksums. `ckpt-doctor inspect` says where."
        )
    views = {name: t.view for name, t in tensors.items() if t.form is Form.DENSE}
    stand_ins = contiguous_copies(views.values(), values)
    digests = {name: values.sha256(stand_ins.get(view, view)) for name, view in views.items()}
    return replace(
        index,
        tensors={name: replace(t, sha256=digests.get(name)) for name, t in index.tensors.items()},
    )
