"""Says what resuming would restore, and which of a run's checkpoints to resume from."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.bundles.registry import bundles_in
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import list_text, natural_order
from checkpoint_doctor.diagnosis.neighbours import Neighbours
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES
from checkpoint_doctor.matching.optimizer_steps import whole_number

_SAVE = re.compile(r"(checkpoint|ckpt|(global_)?step|epoch|iter)[-_=]?\d+")
_SAVE_FILE = re.compile(r".*\.ckpt|.*\d\.(pt|pth|pth\.tar)")
_INEXACT_RESUME_RULES = ("cannot-resume", "optimizer-mismatch")

ONLY_FILES = "Files do not show what a program restores. `ckpt-doctor drill` tests that."


def _folders_of_saves(folder: Place) -> list[Place]:
    names = folder.names()
    # DeepSpeed's `latest` chooses among its folders.
    if "latest" in names and not folder.child("latest").is_folder():
        return []
    saves = [folder.child(name) for name in names if _SAVE.fullmatch(name)]
    return [save for save in saves if save.is_folder()]


def is_result_of_a_run(path: str) -> bool:
    with locate(path) as place:
        try:
            return bool(_folders_of_saves(place if place.is_folder() else place.parent()))
        except ReadError:
            return False


def _saves_in(folder: Place, neighbours: Neighbours) -> list[Place]:
    """Return the checkpoints of a run, or nothing if this is not a run's own folder."""
    if not folder.is_folder():
        return []
    names = folder.names()
    if (saves := _folders_of_saves(folder)) or any(
        c.is_default for _, c in bundles_in(folder, names)
    ):
        return saves
    saved = neighbours.saved_in(folder, folder.names)
    paired = {name for weights in saved.optimizers.values() for name in weights}
    return [
        folder.child(name)
        for name in names
        if name in paired or (_SAVE_FILE.fullmatch(name) and not saved.only_accompanies(name))
    ]


def resumes(report: FileReport) -> bool:
    return not any(finding.severity is Severity.ERROR for finding in report.findings)


def _resumes_exactly(report: FileReport) -> bool:
    doubts = (f for f in report.findings if f.severity is Severity.WARNING)
    return resumes(report) and not any(f.rule in _INEXACT_RESUME_RULES for f in doubts)


def _step(report: FileReport) -> int | None:
    found = (whole_number(report.extras.get(key)) for key in ("global_step", "step", "epoch"))
    return next((step for step in found if step is not None), None)


def _path_of_save(report: FileReport) -> str:
    """A DeepSpeed run's own folder stands for the step that its `latest` names."""
    is_a_save = _SAVE.fullmatch(os.path.basename(report.path.rstrip("/\\")))
    steps = [os.path.dirname(name) for name in report.side_files if "/" in name]
    return os.path.join(report.path, steps[0]) if steps and not is_a_save else report.path


def newest_first(reports: Iterable[FileReport]) -> list[FileReport]:
    """Go by the steps that the files state, since `last.ckpt` has none in its name."""
    by_name = sorted(reports, key=lambda report: natural_order(_path_of_save(report)), reverse=True)
    steps = {report.path: step for report in by_name if (step := _step(report)) is not None}
    if any(resumes(report) and report.path not in steps for report in by_name):
        return by_name
    # A damaged file may state no step, and is most often the last.
    return sorted(by_name, key=lambda report: -steps.get(report.path, float("inf")))


def advice_for(run: Sequence[FileReport]) -> tuple[FileReport | None, str]:
    """Return the newest checkpoint that resumes exactly, or else at all, with the words for it."""
    ordered = newest_first(run)
    best = next(filter(_resumes_exactly, ordered), None) or next(filter(resumes, ordered), None)
    if best is None:
        return None, f"No checkpoint of {os.path.dirname(run[0].path) or '.'} can be resumed from."
    newer = [os.path.basename(_path_of_save(report)) for report in ordered[: ordered.index(best)]]
    unlike = f", not from {list_text(newer)}" if newer else ", the newest checkpoint of its run"
    return best, f"Resume from {best.path}{unlike}."


def _run_of(path: str) -> tuple[str, str]:
    """A run's saves lie together. They are files of one suffix, or differ only in a number."""
    folder, name = os.path.split(path.rstrip("/\\"))
    is_file = name.endswith(WEIGHT_SUFFIXES)
    return folder, os.path.splitext(name)[1] if is_file else re.sub(r"\d+", "", name)


def with_advice(reports: Sequence[FileReport]) -> dict[str, FileReport]:
    """Return, by path, the reports of each run, which say where to resume it."""
    runs: dict[tuple[str, str], list[FileReport]] = {}
    for report in reports:
        runs.setdefault(_run_of(_path_of_save(report)), []).append(report)
    marked = {}
    for run in (run for run in runs.values() if len(run) > 1):
        best, words = advice_for(run)
        noted = best or newest_first(run)[0]
        for report in run:
            notes = (*report.notes, words) if report is noted else report.notes
            marked[report.path] = replace(
                report, notes=notes, resume_from=best.path if best else None
            )
    return marked


def judge_run(
    folder: Place, model: Model | None, judge: Callable[[Place, Checkpoint], FileReport]
) -> FileReport:
    """Report on the newest checkpoint, which a trainer would take, and say where to resume."""
    neighbours = Neighbours()

    def judged(place: Place) -> FileReport:
        return judge(place, neighbours.completed(open_checkpoint(place, model=model), place))

    if not (saves := _saves_in(folder, neighbours)):
        return judged(folder)
    reports = []
    for save in sorted(saves, key=lambda save: natural_order(save.label), reverse=True):
        reports.append(judged(save))
        # A folder's name tells its step. A file's need not.
        if save.is_folder() and _resumes_exactly(reports[-1]):
            break
    (best, words), newest = advice_for(reports), newest_first(reports)[0]
    newest = replace(newest, notes=(*newest.notes, words), resume_from=best.path if best else None)
    if best is None or best.path == newest.path:
        return newest
    return replace(newest, next=("ckpt-doctor", "inspect", best.path, "--resume"))
