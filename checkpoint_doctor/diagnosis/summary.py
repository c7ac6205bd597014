"""Turns a subject and its diagnoses into the public report."""

from collections.abc import Iterable
from dataclasses import replace

from checkpoint_doctor.bundles.side_files import standard_writer
from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Finding, Severity, Side
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, tie_groups
from checkpoint_doctor.core.model import ModelIndex, ModelTensor
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.results.files import (
    FileReport,
    ModelTensorInfo,
    OptimizerInfo,
    TensorInfo,
)
from checkpoint_doctor.core.text import count_text, list_text, shorten
from checkpoint_doctor.matching.optimizer_kinds import kind_of
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.interface import Diagnosis, Subject
from checkpoint_doctor.rules.registry import GROUPS, RULES


def file_report(
    subject: Subject,
    diagnoses: Iterable[tuple[str, Diagnosis]],
    selection: Selection,
    *,
    list_tensors: bool = True,
) -> FileReport:
    checkpoint, fit = subject.checkpoint, subject.fit
    findings = _within_chosen_keys([as_finding(*item) for item in diagnoses], subject)
    selected = [selection.narrow(finding) for finding in findings]
    ties = tie_groups(checkpoint.tensors)
    state = optimizer_state(checkpoint)
    left_out = {tensor for tied in ties for tensor in tied[1:]}.union(state)
    wanted = fit.partners() if fit else {}
    model = fit.model if fit else subject.base
    paired = set(wanted.values())
    fits = None
    if model is not None and not _is_guessed(model) and (fit or not _is_unread(checkpoint)):
        fits = not any(map(_spoils_the_fit, findings))
    return FileReport(
        path=checkpoint.path,
        format=checkpoint.format,
        size_bytes=checkpoint.size_bytes,
        tensor_count=len(subject.tensors),
        parameter_count=sum(t.view.numel for t in subject.tensors if t not in left_out),
        tensors=tensor_infos(subject.tensors, ties, wanted) if list_tensors else (),
        findings=tuple(finding for finding in selected if finding is not None),
        suppressed=sum(finding != kept for finding, kept in zip(findings, selected, strict=True)),
        values_read=subject.values is not None,
        is_piece=checkpoint.piece is not None,
        notes=tuple(dict.fromkeys([*checkpoint.notes, *_unexamined(subject)])),
        extras=dict(checkpoint.extras),
        metadata=dict(checkpoint.metadata),
        model=model.label if model else None,
        model_args=fit.model.found.values if fit and fit.model.found else None,
        model_only=tuple(
            _model_info(tensor)
            for tensor in (fit.chosen_model_tensors if fit and list_tensors else ())
            if tensor not in paired
        ),
        optimizer_keys=tuple(t.key for t in subject.tensors if list_tensors and t in state),
        optimizers=tuple(
            OptimizerInfo(
                path=optimizer.path,
                kind=kind_of(
                    optimizer, [t.name for t, entry in state.items() if entry[0] == optimizer.path]
                ),
                parameter_count=sum(map(len, optimizer.groups)),
            )
            for optimizer in checkpoint.optimizers
        ),
        weight_places=_weight_places(subject) if list_tensors else (),
        fits=fits,
    )


def _is_guessed(model: ModelIndex) -> bool:
    return model.found is not None and model.found.are_guessed


def _is_unread(checkpoint: Checkpoint) -> bool:
    return any(defect.remedy for defect in checkpoint.defects)


def _spoils_the_fit(finding: Finding) -> bool:
    is_about_it = finding.side is not Side.FILE or RULES[finding.rule] in (
        *GROUPS["Fit to the model"],
        *GROUPS["Adapters"],
    )
    return is_about_it and finding.severity is Severity.ERROR


def _weight_places(subject: Subject) -> tuple[str, ...]:
    if subject.fit is None and len(subject.checkpoint.groups) < 2:
        return ()
    weights = subject.fit.weights if subject.fit else locate_weights(subject.checkpoint, None, None)
    return tuple(path or "/" for path in (weights.path, *weights.rivals) if weights.rivals)


def tensor_infos(
    tensors: list[Tensor], ties: list[list[Tensor]], wanted: dict[Tensor, ModelTensor]
) -> tuple[TensorInfo, ...]:
    firsts = {tensor: tied[0].key for tied in ties for tensor in tied[1:]}
    infos = []
    for tensor in tensors:
        view, strided = tensor.view, tensor.strided
        infos.append(
            TensorInfo(
                key=tensor.key,
                dtype=view.dtype.name,
                shape=view.shape,
                stride=view.stride if strided else None,
                contiguous=strided and view.contiguous,
                size_bytes=view.size_bytes
                if strided
                else sum(part.size_bytes for part in tensor.parts),
                form=str(tensor.form),
                device=tensor.device,
                tied_to=firsts.get(tensor),
                model=_model_info(wanted[tensor]) if tensor in wanted else None,
            )
        )
    return tuple(infos)


def _model_info(tensor: ModelTensor) -> ModelTensorInfo:
    shape, stride = tensor.shape, tensor.stride
    contiguous = shape is not None and stride is not None and layout.is_contiguous(shape, stride)
    return ModelTensorInfo(
        key=tensor.name, dtype=tensor.dtype.name, shape=shape, stride=stride, contiguous=contiguous
    )


def _within_chosen_keys(findings: list[Finding], subject: Subject) -> list[Finding]:
    """Readers name every damaged key, whatever `--only` says. The damage stays a finding."""
    if len(subject.tensors) == len(subject.checkpoint.tensors):
        return findings
    others = {t.key for t in subject.checkpoint.tensors} - {t.key for t in subject.tensors}
    return [replace(f, keys=tuple(key for key in f.keys if key not in others)) for f in findings]


def _unexamined(subject: Subject) -> Iterable[str]:
    """Yield a note for each thing that the verdict does not cover."""
    checkpoint, fit = subject.checkpoint, subject.fit
    if skipped := len(checkpoint.tensors) - len(subject.tensors):
        yield f"--only left {count_text(skipped, 'tensor')} unexamined."
    if writer := standard_writer(checkpoint):
        yield f"It names only the classes that {writer} puts there. torch.load refuses them."
    if checkpoint.neighbours:
        yield f"The file also holds {list_text(checkpoint.neighbours)}, not examined."
    if subject.values is None and checkpoint.tensors:
        yield "Values were not read (--fast), so checksums, NaN, casts and ties went unchecked."
    elif checkpoint.tensors:
        yield from _unexamined_values(subject.tensors)
    if checkpoint.bundle is not None and fit is None:
        yield from _unexamined_configs(checkpoint, subject.base is None)
    if fit is not None:
        yield from fit.model.notes
        if checkpoint.piece is not None:
            yield "This is only a piece, so it was not judged against the model."
        if any(tensor.sha256 for tensor in fit.model.tensors.values()):
            unhashed = [pair.wanted.name for pair in fit.pairs if not pair.wanted.sha256]
            if unhashed := [*unhashed, *fit.model.other_keys]:
                yield f"The manifest has no hashes for {list_text(unhashed)}."
        if fit.trial.predicted:
            yield f"Keys and shapes were compared without a trial load: {fit.trial.predicted}."


def _unexamined_values(tensors: list[Tensor]) -> Iterable[str]:
    unread = {
        tensor.view.dtype.name if tensor.form is not Form.WRAPPER else "wrapped"
        for tensor in tensors
        if tensor.view.dtype.kind in (Kind.CODED, Kind.FOREIGN)
        or (tensor.form is Form.WRAPPER and not tensor.parts)
    }
    if unread:
        yield f"The values of {list_text(sorted(unread))} tensors were not interpreted."


def _unexamined_configs(checkpoint: Checkpoint, is_alone: bool) -> Iterable[str]:
    from checkpoint_doctor.bundles.adapters.advice import as_a_model
    from checkpoint_doctor.bundles.adapters.contents import adapter_in
    from checkpoint_doctor.bundles.pretrained.sizes import uncompared_configs

    if files := uncompared_configs(checkpoint):
        yield (
            f"The sizes in {list_text(files)} were not compared with the weights, since the "
            "architecture is not a known one. Give the config's folder as --model for that."
        )
    adapter = adapter_in(checkpoint)
    if adapter and adapter.entries and is_alone:
        base = adapter.config.settings.get("base_model_name_or_path")
        of_base = (
            f" Its config names the base {shorten(base, 200)}."
            if isinstance(base, str) and base
            else ""
        )
        yield f"This is a PEFT adapter, not a model.{of_base} {as_a_model(checkpoint.path)}"
    if adapter and adapter.config.settings and (kind := adapter.config.variant):
        yield f"The adapter is of the kind {kind}, whose config, keys and shapes were not examined."
