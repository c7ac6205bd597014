"""`fix --from-model`: the steps from one model's weights to another's, and their proof."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from checkpoint_doctor.config.options import ModelArguments
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.running import Parting
from checkpoint_doctor.core.steps import Step, drop, fresh, keys_read, lossy, safe
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.diagnosis.arguments import with_argument_search
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.forward import built_spec, gives_every_weight, tensors_by_name
from checkpoint_doctor.diagnosis.prescribe import RefusedError
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.model.handover import can_hand_over
from checkpoint_doctor.model.opening import open_model
from checkpoint_doctor.model.port import Arrangement, PortWorker
from checkpoint_doctor.model.spec import parse_spec
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.planner import Planner
from checkpoint_doctor.repair.port import partly_read, port_steps
from checkpoint_doctor.repair.recorded_ties import forgetting
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.rules.running import models_differ


@contextmanager
def _about_the_old_model() -> Iterator[None]:
    try:
        yield
    except DoctorError as error:
        error.args = (re.sub(r"--model(?!-timeout)", "--from-model", str(error)), *error.args[1:])
        raise


@contextmanager
def open_porter(
    new: Examiner,
    model: str,
    arguments: ModelArguments,
    *,
    may_drop: bool,
    device: str,
    progress: Progress,
) -> Iterator["Porter"]:
    if new.options.model is None:
        raise DoctorError("--from-model needs --model, the model to port the weights to.")
    spec = built_spec(new.model, "A port")
    with ExitStack() as stack:
        with _about_the_old_model():
            old_spec = parse_spec(model, arguments, spec.trust_remote_code, spec.timeout_seconds)
            old_spec = replace(old_spec, python=spec.python)
            options = replace(new.options, model=old_spec)
            old = Examiner(options, stack.enter_context(open_model(old_spec)))
        built_spec(old.model, "A port")
        old = with_argument_search(old, progress, explain=False)
        worker = stack.enter_context(closing(PortWorker(spec)))
        yield Porter(old, new, worker, may_drop, device, progress)


@dataclass(slots=True)
class Porter:
    old: Examiner
    new: Examiner
    worker: PortWorker
    # Whether weights for which the new model has no use may be left out of the output.
    may_drop: bool
    device: str
    progress: Progress
    # The old model's tensors that each of the new model's is made of, by their names.
    _sources: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    _input: Subject | None = None

    def subject(self, checkpoint: Checkpoint, values: Values | None, key: str | None) -> Subject:
        """Examine the input against the old model."""
        with _about_the_old_model():
            subject = self.old.subject(checkpoint, values, key)
        self._input = self._input or subject
        return subject

    def add_to(self, planner: Planner) -> None:
        """Find the port, and add it to the plan as one round."""
        assert self._input is not None and self.new.model is not None
        checkpoint, label = planner.checkpoint, self.new.model.index.label
        fit = _require_fit(self.subject(checkpoint, self._input.values, planner.key))
        named = tensors_by_name(fit)
        tensors = {name: tensor for name, tensor in named.items() if can_hand_over(tensor)}
        spec = built_spec(self.old.model, "A port")
        found = self.worker.find(spec, tensors, self.new.options.inputs, self.device, self.progress)
        if isinstance(found, Parting):
            raise self._refused(found)
        names = {tensor.key: name for name, tensor in tensors.items()}
        self._sources = {
            target: {names[key]: tensors[names[key]] for key in keys_read(term)}
            for target, term in found.formulas.items()
        }
        formulas = {**found.formulas, **{name: fresh(name) for name in found.built}}
        by_key = {fit.weights.key_for(name): term for name, term in formulas.items()}
        steps = list(port_steps(by_key))
        spare, unused = self._left_over(found, fit)
        steps += [*map(drop, spare), *_forgetting_ties(checkpoint)]
        action = f"ported from {spec.label} to {label}"
        if cut := partly_read(checkpoint, steps):
            self._require_consent(f"part of {list_text(cut)}", checkpoint)
            repairs = [lossy(f"{action}, leaving out part of {list_text(cut)}", steps)]
        else:
            repairs = [safe(action, steps)]
        if unused and not found.unreached:
            self._require_consent(list_text(unused), checkpoint)
            count = count_text(len(unused), "tensor")
            action = f"left out {count} that the new model has no use for"
            repairs.append(lossy(action, map(drop, unused)))
        planner.add_round(*(PlannedChange(repair, None, repair.keys) for repair in repairs))
        planner.notes += _notes(found, checkpoint)

    def _left_over(self, found: Arrangement, fit: Fit) -> tuple[list[str], list[str]]:
        """Return the keys that no formula reads: copies and constants, and then the others."""
        read = [tensor for sources in self._sources.values() for tensor in sources.values()]
        keys, views = {tensor.key for tensor in read}, {tensor.view for tensor in read}
        wanted = {pair.tensor: pair.wanted.tie for pair in fit.pairs}
        ties = {wanted[tensor] for tensor in read if tensor in wanted}
        spare, unused = list[str](), list[str]()
        for tensor in fit.weights.tensors.values():
            if tensor.key not in keys:
                is_copy = tensor.view in views or wanted.get(tensor) in ties
                (spare if is_copy or tensor.key in found.constants else unused).append(tensor.key)
        return spare, unused

    def _require_consent(self, lost: str, checkpoint: Checkpoint) -> None:
        if not self.may_drop:
            raise DoctorError(
                f"{checkpoint.path}: the new model has no use for {lost}, and --in-place would "
                "lose those values. Use --out, or add --backup or --unsafe."
            )

    def prove(self, output: Subject) -> str:
        """Run both models, the new one on the output, and return a note on the result."""
        assert output.fit is not None
        tensors = {n: t for n, t in tensors_by_name(output.fit).items() if can_hand_over(t)}
        rounded = {
            name: tensor.view.dtype.name
            for target, tensor in tensors.items()
            for name, source in self._sources.get(target, {}).items()
            if source.view.dtype is not tensor.view.dtype
        }
        with self.progress("proving", 1):
            proof = self.worker.prove(tensors, rounded)
        if isinstance(proof, Parting):
            raise self._refused(proof)
        sentences = [
            f"Proved on {self._input_text()}: the outputs of the two models differ by at most "
            f"{proof.largest_difference:.2g}, in values up to {proof.largest_output:.3g}."
        ]
        if rounded:
            sentences.append("Both ran in float32, on weights that were cast alike.")
        if proof.uncompared:
            sentences.append(f"The old model has no output for {list_text(proof.uncompared)}.")
        return " ".join(sentences)

    def _input_text(self) -> str:
        labels = list_text([given.label for given in self.worker.inputs], 8)
        if self.new.options.inputs:
            return f"--input {labels}"
        return f"{labels}, {'with' if self.worker.is_padded else 'without'} padding"

    def _refused(self, parting: Parting) -> RefusedError:
        assert self._input is not None
        subject = replace(self._input, parting=parting)
        reason = f"no arrangement of the weights gave equal outputs on {self._input_text()}"
        return RefusedError(subject, diagnose(subject, [models_differ.RULE]), reason)


def _require_fit(subject: Subject) -> Fit:
    fit, path = subject.fit, subject.checkpoint.path
    if fit is None or not fit.weights.tensors:
        raise DoctorError(f"{path} holds no weights to port.")
    if not gives_every_weight(fit):
        found = diagnose(subject, GROUPS["Fit to the model"])
        errors = [(rule, d) for rule, d in found if d.severity is Severity.ERROR]
        reason = f"the file does not fit --from-model {fit.model.label}. Repair that first"
        raise RefusedError(subject, errors, reason)
    fit.weights.require_unambiguous(path)
    if not fit.weights.editable:
        raise DoctorError(f"{path}: the keys of its weights cannot be changed. Add --extract.")
    return fit


def _forgetting_ties(checkpoint: Checkpoint) -> Iterator[Step]:
    """The ties that safetensors records are those of the old model."""
    if FORMATS[checkpoint.format].keeps_metadata and (ties := recorded_ties(checkpoint)):
        yield forgetting(ties)


def _notes(found: Arrangement, checkpoint: Checkpoint) -> Iterator[str]:
    if found.unreached:
        yield (
            f"The input does not reach {list_text(found.unreached)}, which could not be ported. A "
            "larger --input, or another, may reach them."
        )
    if found.unproved:
        yield (
            f"The input does not reach {list_text(found.unproved)}. They were carried over by "
            "their names, which proves nothing."
        )
    if found.built:
        yield f"These buffers have the values that the model builds: {list_text(found.built)}."
    if checkpoint.optimizers:
        yield (
            "The optimizer's state was not ported, and still belongs to the old model. Start a "
            "new optimizer; --extract leaves the old one out."
        )
