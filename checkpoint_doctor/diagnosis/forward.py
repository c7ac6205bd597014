"""Runs the model on a checkpoint's values, for `--input`, `--reference` and `--metric`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.running import NonFinite
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis import reference
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.forward import run_forward, run_metric
from checkpoint_doctor.model.handover import can_hand_over
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.running.metric_out_of_bounds import MetricOutOfBounds
from checkpoint_doctor.rules.running.outputs_changed import NotMeasured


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


def main_dtype(tensors: Iterable[tuple[DType, int]]) -> DType | None:
    """Return the dtype of most floating values, if layers can compute in it: float8 they cannot."""
    sizes = Counter[DType]()
    for dtype, count in tensors:
        sizes[dtype] += count if dtype.kind is Kind.FLOAT else 0
    return next((d for d in sizes if d.size_bytes > 1 and 2 * sizes[d] > sizes.total()), None)


def with_forward(
    subject: Subject, model: Model, options: Options, device: str, cast_to: DType | None = None
) -> Subject:
    """Weights that were cast run in their new dtype. Others are loaded as people load them."""
    path = options.reference
    spec = built_spec(model, "--reference" if path else "--input")
    option = "--update-reference" if options.update_reference else "--reference"
    if reason := why_it_cannot_run(options, subject):
        if path:
            return _with(subject, [NotMeasured(option=option, reason=reason)])
        return _with(subject, notes=[f"The model was not run, because {reason}."])
    assert subject.fit is not None
    tensors = tensors_by_name(subject.fit)
    # A recipe may have cast only a few tensors.
    is_cast = cast_to == main_dtype((t.view.dtype, t.view.numel) for t in tensors.values())
    dtype = cast_to if is_cast else None
    faults, runs = run_forward(spec, tensors, options.inputs, device, dtype, is_gate=bool(path))
    if path is None:
        how = f" in {dtype or 'its own dtype'}" if cast_to else ""
        note = f"Two fresh builds of the model ran{how} on the input, with equal results."
        return _with(subject, faults, [] if faults else [note])
    is_sound = all(isinstance(fault, NonFinite) and not fault.reaches_output for fault in faults)
    if not runs or (options.update_reference and not is_sound):
        reason = "the model does not run soundly"
        return _with(subject, [*faults, NotMeasured(option=option, reason=reason)])
    if not runs[0].outputs:
        raise DoctorError(f"--model {spec.label} returns no tensor or number to compare.")
    if options.update_reference:
        labels = [given.label for given in options.inputs]
        return _with(subject, faults, [reference.record(path, labels, runs)])
    changes, notes = reference.compare_with(path, runs)
    return _with(subject, [*faults, *changes], notes)


def with_metric(subject: Subject, model: Model, options: Options) -> Subject:
    spec, metric = built_spec(model, "--metric"), options.metric
    if reason := why_it_cannot_run(options, subject):
        return _with(subject, [NotMeasured(option="--metric", reason=reason)])
    assert subject.fit is not None and metric is not None
    function, least, most = metric
    value = run_metric(spec, tensors_by_name(subject.fit), function)
    if (least is None or value >= least) and (most is None or value <= most):
        return _with(subject, notes=[f"{function.label} gives {value:.6g}, within its bounds."])
    facts = MetricOutOfBounds(metric=function.label, value=value, at_least=least, at_most=most)
    return _with(subject, [facts])


def why_it_cannot_run(options: Options, subject: Subject) -> str | None:
    fit = subject.fit
    if options.only:
        return "--only leaves weights out"
    if subject.base is not None:
        return "it is an adapter, which `fix --base` must merge first"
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


def _with(subject: Subject, found: Iterable[Any] = (), notes: Iterable[str] = ()) -> Subject:
    checkpoint = replace(subject.checkpoint, notes=(*subject.checkpoint.notes, *notes))
    return replace(subject, checkpoint=checkpoint, forward=(*subject.forward, *found))
