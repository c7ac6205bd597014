"""`--input`: runs the model on a checkpoint's values, for the rules to judge what happened."""

from collections import Counter
from dataclasses import replace

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.forward import run_forward
from checkpoint_doctor.model.handover import can_hand_over
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.rules.interface import Subject


def built_spec(model: Model | None, flag: str) -> ModelSpec:
    """Return the spec with any arguments that were found for it."""
    if not isinstance(model, WorkerModel):
        raise DoctorError(f"{flag} runs the model, and a manifest cannot run. Give file.py:attr.")
    return model.spec


def tensors_by_name(fit: Fit) -> dict[str, Tensor]:
    return {fit.name_of(tensor): tensor for tensor in fit.weights.tensors.values()}


def gives_every_weight(fit: Fit) -> bool:
    """A key may be absent if the model ties it to one that is there."""
    wanted, given = fit.model.tensors, {pair.wanted.tie for pair in fit.pairs}
    is_whole = all(name in wanted and wanted[name].tie in given for name in fit.trial.missing)
    return is_whole and not (fit.trial.mismatched or fit.trial.error)


def with_forward(
    subject: Subject, model: Model, options: Options, device: str, cast_to: DType | None = None
) -> Subject:
    """Weights that were cast run in their new dtype. Others are loaded as people load them."""
    spec = built_spec(model, "--input")
    if reason := _obstacle(options, subject):
        return _noted(subject, f"The model was not run, because {reason}.")
    assert subject.fit is not None
    tensors = tensors_by_name(subject.fit)
    sizes = Counter[DType]()
    for tensor in tensors.values():
        sizes[tensor.view.dtype] += tensor.view.numel if tensor.view.dtype.kind is Kind.FLOAT else 0
    # No layer computes in float8, and a recipe may have cast only a few tensors.
    dtype = (
        cast_to
        if cast_to and cast_to.size_bytes > 1 and 2 * sizes[cast_to] > sizes.total()
        else None
    )
    if forward := run_forward(spec, tensors, options.inputs, device, dtype):
        return replace(subject, forward=forward)
    how = f" in {dtype}" if dtype else " in its own dtype" if cast_to else ""
    return _noted(
        subject, f"Two fresh builds of the model ran{how} on the input, with equal results."
    )


def _obstacle(options: Options, subject: Subject) -> str | None:
    fit = subject.fit
    if options.only:
        return "--only leaves weights out"
    if fit is None or subject.checkpoint.piece is not None:
        return "the weights are not all there"
    if not gives_every_weight(fit):
        return "the file does not fit it"
    if subject.values is None:
        return "--fast reads no values"
    tensors, damaged = fit.weights.tensors.values(), subject.values.scan.damaged()
    if unfit := [
        t.key for t in tensors if not (can_hand_over(t) and damaged.isdisjoint(t.storages()))
    ]:
        return f"there are no sound, dense values for {list_text(unfit)}"
    return "it is quantized" if fit.model.quantized else None


def _noted(subject: Subject, note: str) -> Subject:
    checkpoint = subject.checkpoint
    return replace(subject, checkpoint=replace(checkpoint, notes=(*checkpoint.notes, note)))
