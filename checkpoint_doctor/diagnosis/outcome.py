"""Judges what `fix` made, or would make, by reading it as any other checkpoint is read."""

from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.dtypes import DType, dtype_named
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.results.files import AppliedRepair, FileReport, StepInfo
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import Prescription
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.output.blueprint import with_companions
from checkpoint_doctor.output.kept import Licence, losses_from_input
from checkpoint_doctor.output.verify import (
    departures_from_plan,
    departures_of_companions,
    require_none,
)
from checkpoint_doctor.repair.draft import Draft
from checkpoint_doctor.repair.plan import Plan
from checkpoint_doctor.rules.diagnose import as_finding, diagnose
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.loading.wrong_suffix import RULE as WRONG_SUFFIX
from checkpoint_doctor.values.expression import leaves
from checkpoint_doctor.values.probe import Probe
from checkpoint_doctor.values.reading import read_values

if TYPE_CHECKING:
    from checkpoint_doctor.diagnosis.port import Porter

_GRADES = {Cost.GUESS: "guess", Cost.LOSS: "loss", Cost.DAMAGED_TENSORS: "loss"}


@dataclass(frozen=True, slots=True)
class FixOutcome:
    examiner: Examiner
    prescription: Prescription
    # The values of the input.
    values: Probe
    progress: Progress
    device: str = "cpu"
    porter: "Porter | None" = None
    cast_to: DType | None = None

    def proved(self, staged: str, crcs: dict[Storage, int]) -> FileReport:
        """Read the written output back, and hold it against the plan and against the input."""
        source, draft = self.prescription.source, self.prescription.draft
        with LocalPlace(staged) as place:
            written = open_checkpoint(place)
            values = read_values(
                written, self.values.engine, self.progress, always_checksum=True, label="verifying"
            )
            require_none(departures_from_plan(draft.checkpoint, written, values.scan, crcs))
            require_none(departures_of_companions(draft.new_parts, staged, self.prescription.entry))
            # Without a change, the output is the input's very bytes.
            if draft.plan.changes:
                licence = _licence(draft.plan)
                require_none(losses_from_input(source, draft.checkpoint, written, licence))
            return self._report(written, values)

    def foreseen(self) -> FileReport:
        from checkpoint_doctor.output.preview import foreseen_values, unwritten

        planned = self.prescription.draft.checkpoint
        preview = open_checkpoint(unwritten(self.prescription.output, self.values.scan.crcs))
        return self._report(preview, foreseen_values(planned, preview, self.values, self.progress))

    def _run(self, subject: Subject) -> Subject:
        options, model = self.examiner.options, self.examiner.model
        if self.porter is not None:
            # The port was verified in float32, so only a cast needs another run.
            options = replace(options, inputs=self.porter.worker.inputs if self.cast_to else ())
        if not options.inputs or model is None:
            return subject
        from checkpoint_doctor.diagnosis.forward import with_forward

        return with_forward(subject, model, options, self.device, self.cast_to)

    def _report(self, output: Checkpoint, values: Values) -> FileReport:
        source, target = self.prescription.source, self.prescription.target
        draft = self.prescription.draft
        output = replace(output, path="" if target.is_folder else target.path)
        if target.is_folder:
            output = with_companions(output, draft.checkpoint, self.prescription.entry)
        subject = self.examiner.subject(output, values, draft.key)
        proof = [self.porter.prove(subject)] if self.porter else []
        subject = self._run(subject)
        diagnoses = diagnose(subject)
        # Only --to can make the suffix wrong, and then it is what the user asked for.
        notes = [
            *draft.notes,
            *(as_finding(*d).message for d in diagnoses if d[0] == WRONG_SUFFIX.name),
        ]
        diagnoses = [item for item in diagnoses if item[0] != WRONG_SUFFIX.name]
        report = file_report(subject, diagnoses, self.examiner.options.selection)
        notes += filter(None, [FORMATS[source.format].once_gathered])
        if source.neighbours and draft.plan.changes:
            notes.append(f"Not carried over from the input: {list_text(source.neighbours)}.")
        return replace(
            with_plan(report, draft.plan),
            path=source.path,
            findings=(*(as_finding(*loss) for loss in draft.losses), *report.findings),
            notes=tuple(dict.fromkeys([*proof, *notes, *report.notes])),
            untrained_share=_untrained_share(draft, subject.fit) if subject.fit else None,
        )


def with_plan(report: FileReport, plan: Plan) -> FileReport:
    repairs, steps = [], list[StepInfo]()
    for number, changes in enumerate(plan.rounds, start=1):
        for change in changes:
            repair = change.repair
            infos = tuple(
                StepInfo(
                    action=step.action.value,
                    sources=step.sources,
                    targets=step.targets,
                    formulas=tuple(map(str, step.formulas)),
                    arguments=dict(step.arguments),
                    round=number,
                    rule=change.rule,
                )
                for step in repair.steps
            )
            steps += infos
            if repair.action:
                lost = f", leaving out {list_text(repair.left_out, 6)}" if repair.left_out else ""
                repairs.append(
                    AppliedRepair(
                        rule=change.rule,
                        safety=repair.safety,
                        action=repair.action + lost,
                        keys=change.keys,
                        grade=_GRADES.get(repair.cost, "safe"),
                        steps=infos,
                    )
                )
    return replace(report, repairs=tuple(repairs), steps=tuple(steps))


def _licence(plan: Plan) -> Licence:
    casts = (dtype_named(step.argument("dtype")) for step in plan.steps_that(Action.CAST))
    return Licence(plan.fates(), bool(plan.steps_that(Action.EXTRACT)), frozenset(casts))


def _untrained_share(draft: Draft, fit: Fit) -> float:
    """Count the elements of the model's parameters that the output does not have from the input."""
    planned = {tensor.key: tensor.view for tensor in draft.checkpoint.tensors}
    parameters = [t for t in fit.model.tensors.values() if t.parameter and t.memory == t.name]
    untrained = dict.fromkeys(fit.missing, 1.0)
    fresh = {view.storage for views in draft.untrained for view in views.values()}
    for tensor, wanted in fit.pairs if fresh else ():
        count = sum(view.numel for view in leaves(planned[tensor.key]) if view.storage in fresh)
        untrained[wanted.name] = min(1.0, count / max(tensor.view.numel, 1))
    sizes = {tensor.name: prod(tensor.shape or ()) for tensor in parameters}
    untrained_count = sum(size * untrained.get(name, 0) for name, size in sizes.items())
    return untrained_count / max(sum(sizes.values()), 1)
