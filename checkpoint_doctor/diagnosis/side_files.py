"""Extends a folder's verdict to the files that are saved beside its weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.bundle import SIDE_ROLES, Role
from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import LEVELS, Finding
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.examine import Examiner, as_unreadable
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.rules.diagnose import diagnose


@dataclass(frozen=True, slots=True)
class SideFiles:
    # Settings go by path, so each file has its own. None leaves the file out.
    options_for: Callable[[str], Options | None]
    with_values: bool
    jobs: int | None
    progress: Progress = silent

    def examine(
        self, opened: Place, checkpoint: Checkpoint, base: Model | None = None
    ) -> dict[str, FileReport | None]:
        """Return a report on each, by its path within the folder. Adapters are held to `base`."""
        reports: dict[str, FileReport | None] = {}
        for part in checkpoint.bundle.parts if checkpoint.bundle else ():
            if part.role in SIDE_ROLES:
                place = (opened if opened.is_folder() else opened.parent()).child(part.name)
                options = self.options_for(place.label)
                reports[part.name] = self._report(place, options, base) if options else None
        return reports

    def _report(self, place: Place, options: Options, base: Model | None) -> FileReport:
        from checkpoint_doctor.bundles.adapters.contents import is_adapter

        examiner = Examiner(options.without_model())
        values = None
        try:
            checkpoint = open_checkpoint(place, among_others=True)
            if self.with_values and checkpoint.storages:
                from checkpoint_doctor.values.devices import engine_for
                from checkpoint_doctor.values.reading import read_values

                values = read_values(checkpoint, engine_for(jobs=self.jobs), self.progress)
        except ReadError as error:
            checkpoint = as_unreadable(error, place.label)
        if is_adapter(checkpoint):
            examiner = replace(examiner, model=base)
        subject = examiner.subject(checkpoint, values, None)
        # That a side file is one rank's piece is not a fault: the folder's reader checks the set.
        found = [d for d in diagnose(subject) if d[0] != Fault.PIECE or checkpoint.piece is None]
        report = file_report(subject, found, options.selection, list_tensors=False)
        return covering(report, self.examine(place, checkpoint))


def covering(report: FileReport, side_reports: dict[str, FileReport | None]) -> FileReport:
    """Add the side files' findings to the report of their folder."""
    examined = {name: side for name, side in side_reports.items() if side is not None}
    if not side_reports:
        return report
    # The folder's reader opens some side files too, and has reported their damage already.
    known = {(f.rule, f.severity, f.part) for f in report.findings}
    added = (_within(name, f) for name, side in examined.items() for f in side.findings)
    findings = [*report.findings, *(f for f in added if (f.rule, f.severity, f.part) not in known)]
    excluded = [name for name in side_reports if name not in examined]
    notes = [f"Excluded, and so not examined: {list_text(excluded)}."] if excluded else []
    optimizers = {name: side.optimizers for name, side in examined.items()}
    return replace(
        report,
        findings=tuple(sorted(findings, key=lambda f: -LEVELS.index(f.severity))),
        suppressed=report.suppressed + sum(side.suppressed for side in examined.values()),
        notes=(*report.notes, *notes),
        side_files=tuple(examined),
        optimizers=(
            *report.optimizers,
            *(replace(info, path=name) for name, found in optimizers.items() for info in found),
        ),
    )


def file_by_file(
    whole: FileReport, side_reports: dict[str, FileReport | None], weights_path: str
) -> list[FileReport]:
    """Undo `covering`: give the weights and each side file an entry, under their own paths.

    Programs look a file up by its path, and CI systems can annotate only files.
    """
    entries, suppressed = [], whole.suppressed
    for name, side in side_reports.items():
        if side is not None:
            # `covering` skipped the findings that the folder has too, so skip them here.
            findings = tuple(f for f in side.findings if _within(name, f) in whole.findings)
            entries.append(replace(side, findings=findings, notes=()))
            suppressed -= side.suppressed
    if not entries and weights_path == whole.path:
        return [whole]
    findings = tuple(finding for finding in whole.findings if not finding.is_in_side_file)
    weights = replace(whole, path=weights_path, findings=findings, suppressed=suppressed)
    return [
        replace(entry, folder=whole.path, resume_from=whole.resume_from)
        for entry in (weights, *entries)
    ]


def with_files(report: FileReport, checkpoint: Checkpoint, folder: Place) -> FileReport:
    """Give each finding about a folder one of its files, since CI systems annotate only those."""
    parts = checkpoint.bundle.parts if checkpoint.bundle and report.findings else ()
    files = {part.name: folder.child(part.name) for part in parts}
    files = {
        name: file for name, file in files.items() if file.is_present() and not file.is_folder()
    }
    shards = {tensor.key: tensor.shard for tensor in checkpoint.tensors if files}
    indexes = [part.name for part in parts if part.role is Role.INDEX]

    def with_file(finding: Finding) -> Finding:
        named = finding.part or getattr(finding.facts, "file", "")
        names = (named, *map(shards.get, finding.keys), *indexes, *files)
        return replace(finding, file=next((files[n].label for n in names if n in files), None))

    return replace(report, findings=tuple(map(with_file, report.findings)))


def _within(name: str, finding: Finding) -> Finding:
    """`fix` carries a side file over as it is, so only a `fix` of that file repairs it."""
    return replace(
        finding,
        keys=tuple(f"{name}/{key}" for key in finding.keys),
        part=name,
        is_in_side_file=True,
        inner_part=finding.part,
        repair=None,
    )
