"""The way of one `fix`: read, diagnose, plan, write, prove."""

import os
from dataclasses import dataclass, replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.core.suffixes import WEIGHT_SUFFIXES
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.formats.opening import open_checkpoint
from checkpoint_doctor.model.spec import Kind
from checkpoint_doctor.output.blueprint import (
    FolderBlueprint,
    file_blueprint,
    folder_blueprint,
    refuse_lost_bytes,
    verbatim,
)
from checkpoint_doctor.output.destination import Destination, check_size
from checkpoint_doctor.output.verify import verify
from checkpoint_doctor.output.write import Writer
from checkpoint_doctor.repair.plan import Plan, blocking, make_plan
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.rules.diagnose import as_finding, diagnose
from checkpoint_doctor.rules.interface import Subject
from checkpoint_doctor.rules.policy.too_large import RULE as TOO_LARGE
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.reading import read_values


@dataclass(slots=True)
class Fixing:
    place: Place
    source: Checkpoint
    examiner: Examiner
    engine: Engine
    progress: Progress

    def plan(self, request: Request) -> tuple[Subject, Plan] | FileReport:
        """Return the input's subject and a plan; or the report of damage that forbids one."""
        source, model = self.source, self.examiner.model
        values = read_values(source, self.engine, self.progress, always_checksum=True)
        subject = self.examiner.subject(source, values, request.key)
        diagnoses = diagnose(subject)
        if damage := blocking(diagnoses, request):
            report = file_report(subject, damage, Selection())
            return replace(
                report, notes=("Nothing was written, because the file is damaged or incomplete.",)
            )
        plan = make_plan(
            subject,
            diagnoses,
            request,
            lambda predicted, key: self.examiner.subject(predicted, values, key),
            model.fresh if model else lambda _: {},
        )
        if plan.losses and not plan.checkpoint.tensors and (source.tensors or not source.extras):
            report = file_report(subject, plan.losses, Selection())
            return replace(report, notes=("Nothing was written, because no tensor is intact.",))
        return subject, plan

    def run(
        self, request: Request, destination: Destination, shard_bytes: int | None, *, dry_run: bool
    ) -> FileReport:
        source = self.source
        is_folder = self.place.is_folder()
        folder = self.place if is_folder or source.folder is None else self.place.parent()
        if destination.in_place and source.folder is not None:
            destination = replace(destination, path=folder.label)
        names_a_file = destination.label.lower().endswith(
            (*WEIGHT_SUFFIXES, ".dat")
        ) and not os.path.isdir(destination.path)
        as_folder = shard_bytes is not None or (source.folder is not None and not names_a_file)
        has_index = source.folder is not None and source.folder.index_name is not None
        result = self.plan(replace(request, flat=has_index or shard_bytes is not None))
        if isinstance(result, FileReport):
            return result
        subject, plan = result
        if shard_bytes is not None or (has_index and not as_folder):
            plan.record("split into shards" if as_folder else "merged the shards into one file")
        if as_folder and source.folder is not None:
            plan.notes += self._notes_on_companions(folder, request)
        output = self._lay_out(plan, as_folder, shard_bytes)
        assert subject.values is not None
        refuse_lost_bytes(output, subject.values.scan, source.path)
        if dry_run or (destination.in_place and not plan.repairs):
            planned = replace(plan.checkpoint, size_bytes=output.size_bytes)
            predicted = self.examiner.subject(planned, subject.values, plan.key)
            # The size is known only now.
            remaining = [item for item in plan.remaining if item[0] != TOO_LARGE.name]
            remaining += diagnose(predicted, [TOO_LARGE])
            report = file_report(predicted, remaining, request.selection)
            return self._finished(report, plan, None if dry_run else destination.label)
        if destination.in_place and source.neighbours and not destination.backup:
            raise DoctorError(
                f"{source.path} also holds {list_text(source.neighbours)}, which --in-place would "
                "destroy. Use --out, or add --backup."
            )
        if as_folder:
            destination.check_folder(folder.address if source.folder else None)
        else:
            destination.check_file(folder)
        crcs = dict(subject.values.scan.crcs)
        writer = Writer(
            place=folder,
            source=source,
            destination=destination,
            crcs=crcs,
            engine=self.engine,
            progress=self.progress,
            notes=plan.notes,
        )

        def prove(staged: str) -> FileReport:
            return self._prove(staged, plan, request, crcs, checked_suffix=not as_folder)

        if isinstance(output, FolderBlueprint):
            return self._finished(writer.write_folder(output, prove), plan, destination.label)
        return self._finished(writer.write_file(output, prove), plan, destination.label)

    def _notes_on_companions(self, folder: Place, request: Request) -> list[str]:
        if is_web(folder.address):
            return ["Over HTTP, config.json and the other files beside the shards are not fetched."]
        if not folder.child("config.json").exists():
            return []
        spec = self.examiner.options.model
        changed = list(spec.arguments) if spec and spec.kind is Kind.PRETRAINED else []
        changed += ["dtype"] if request.dtype else []
        note = f"config.json is as it was. Set {list_text(changed)} there, or in from_pretrained."
        return [note] if changed else []

    def _lay_out(
        self, plan: Plan, as_folder: bool, shard_bytes: int | None
    ) -> Blueprint | FolderBlueprint:
        output: Blueprint | FolderBlueprint
        if as_folder:
            output = folder_blueprint(plan.checkpoint, self.source, shard_bytes, bool(plan.repairs))
        elif plan.repairs:
            output = file_blueprint(plan.checkpoint)
        else:
            output = verbatim(self.source.content)
        check_size(self.source.path, output.size_bytes, self.source.size_bytes)
        return output

    def _prove(
        self,
        staged: str,
        plan: Plan,
        request: Request,
        crcs: dict[Storage, int],
        checked_suffix: bool,
    ) -> FileReport:
        """Read the output back, compare it with the plan, and run every rule on it."""
        with LocalPlace(staged) as place:
            written = open_checkpoint(place)
            values = read_values(
                written, self.engine, self.progress, always_checksum=True, label="verifying"
            )
            verify(plan.checkpoint, written, values.scan, crcs)
            written.path = request.path if checked_suffix else ""
            subject = self.examiner.subject(written, values, plan.key)
            diagnoses = diagnose(subject)
            # Only --to can make the suffix wrong, and then it is what the user asked for.
            plan.notes += [d.message for rule, d in diagnoses if rule == "wrong-suffix"]
            return file_report(
                subject, (d for d in diagnoses if d[0] != "wrong-suffix"), request.selection
            )

    def _finished(self, report: FileReport, plan: Plan, output: str | None) -> FileReport:
        source = self.source
        left = [f"Not carried over from the input: {list_text(source.neighbours)}."]
        notes = [*plan.notes, *(left if source.neighbours and plan.repairs else ()), *report.notes]
        return replace(
            report,
            path=source.path,
            output=output,
            repairs=tuple(plan.repairs),
            findings=(*(as_finding(*loss) for loss in plan.losses), *report.findings),
            notes=tuple(dict.fromkeys(notes)),
        )
