"""From what the rules found to an output that is ready to be written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.policy import Selection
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
from checkpoint_doctor.repair.planner import Edit, Judge
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.interface import Diagnoses, Subject


class RefusedError(Exception):
    """Findings forbid writing anything. The report has them all, whatever is ignored."""

    def __init__(self, subject: Subject, diagnoses: Diagnoses, reason: str) -> None:
        report = file_report(subject, diagnoses, Selection())
        self.report = replace(report, notes=(f"Nothing was written, because {reason}.",), fits=None)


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
    first_edits: Sequence[Edit] = (),
    port: Edit | None = None,
) -> Draft:
    source, options = subject.checkpoint, examiner.options
    if damage := blocking(diagnoses, request):
        raise RefusedError(subject, damage, "the file is damaged or incomplete")
    judge = Judge(
        examine=lambda predicted, key: examiner.subject(predicted, subject.values, key),
        fresh=examiner.model.fresh if examiner.model else lambda _: {},
        selection=options.selection,
        key=options.key,
    )
    draft = make_draft(subject, diagnoses, request, target, judge, first_edits, port)
    if draft.losses and not draft.checkpoint.tensors and (source.tensors or not source.extras):
        raise RefusedError(subject, draft.losses, "no tensor is intact")
    return draft


def prescribe(
    examiner: Examiner,
    subject: Subject,
    diagnoses: Diagnoses,
    request: Request,
    target: Target,
    first_edits: Sequence[Edit] = (),
    port: Edit | None = None,
) -> Prescription:
    source = subject.checkpoint
    draft = draft_for(examiner, subject, diagnoses, request, target, first_edits, port)
    changes_weights = any(
        {step.action for step in change.repair.steps} != {Action.CONFIGURE}
        for change in draft.plan.changes
    )
    output: Blueprint | FolderBlueprint
    if target.is_folder:
        output = folder_blueprint(
            draft.checkpoint, draft.new_parts, source, request.shard_bytes, changes_weights
        )
    else:
        output = file_blueprint(draft.checkpoint) if changes_weights else verbatim(source.content)
    check_size(source.path, output.size_bytes, source.size_bytes)
    refuse_lost_bytes(output, subject.values.scan if subject.values else Scan(), source.path)
    return Prescription(source, target, draft, output)
