"""From what the rules found to an output that is ready to be written."""

from dataclasses import dataclass, replace

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.output.blueprint import (
    FolderBlueprint,
    file_blueprint,
    folder_blueprint,
    refuse_lost_bytes,
    verbatim,
)
from checkpoint_doctor.output.destination import check_size
from checkpoint_doctor.repair.damage import blocking
from checkpoint_doctor.repair.draft import Draft, make_draft
from checkpoint_doctor.repair.planner import Judge, Port
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.interface import Diagnoses, Subject


class RefusedError(Exception):
    """Damage, or a failed port, forbids writing anything. The report says what it is."""

    def __init__(self, report: FileReport) -> None:
        self.report = report


@dataclass(frozen=True, slots=True)
class Prescription:
    source: Checkpoint
    target: Target
    draft: Draft
    output: Blueprint | FolderBlueprint

    @property
    def entry(self) -> str:
        """The file that opens the output, if that is a folder."""
        return self.output.entry if isinstance(self.output, FolderBlueprint) else ""


def draft_for(
    examiner: Examiner,
    subject: Subject,
    diagnoses: Diagnoses,
    request: Request,
    target: Target,
    port: Port | None = None,
) -> Draft | FileReport:
    """Return the plan with its result; or the report of damage that forbids one."""
    source, options = subject.checkpoint, examiner.options
    if damage := blocking(diagnoses, request):
        return refusal(subject, damage, "the file is damaged or incomplete")
    judge = Judge(
        examine=lambda predicted, key: examiner.subject(predicted, subject.values, key),
        fresh=examiner.model.fresh if examiner.model else lambda _: {},
        selection=options.selection,
        key=options.key,
        port=port,
    )
    draft = make_draft(subject, diagnoses, request, target, judge)
    if draft.losses and not draft.checkpoint.tensors and (source.tensors or not source.extras):
        return refusal(subject, draft.losses, "no tensor is intact")
    return draft


def prescribe(
    examiner: Examiner,
    subject: Subject,
    diagnoses: Diagnoses,
    request: Request,
    target: Target,
    port: Port | None = None,
) -> Prescription | FileReport:
    draft, source = (
        draft_for(examiner, subject, diagnoses, request, target, port),
        subject.checkpoint,
    )
    if isinstance(draft, FileReport):
        return draft
    changed = any(
        {step.action for step in change.repair.steps} != {Action.CONFIGURE}
        for change in draft.plan.changes
    )
    output: Blueprint | FolderBlueprint
    if target.is_folder:
        output = folder_blueprint(
            draft.checkpoint, draft.new_parts, source, request.shard_bytes, changed
        )
    else:
        output = file_blueprint(draft.checkpoint) if changed else verbatim(source.content)
    check_size(source.path, output.size_bytes, source.size_bytes)
    refuse_lost_bytes(output, subject.values.scan if subject.values else Scan(), source.path)
    return Prescription(source, target, draft, output)


def refusal(subject: Subject, damage: Diagnoses, reason: str) -> FileReport:
    report = file_report(subject, damage, Selection())
    return replace(report, notes=(f"Nothing was written, because {reason}.",), fits=None)
