"""The report of `check`."""

from collections.abc import Iterable

from checkpoint_doctor.core.findings import reaches
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.report.folding import blocks, paths_text, variation_text
from checkpoint_doctor.report.text.findings import add_findings, add_notes, tally
from checkpoint_doctor.report.text.page import Page


def count_checkpoints(files: Iterable[FileReport]) -> int:
    """The files of one folder count once."""
    return len({file.folder or file.path for file in files})


def summary_line(report: Report) -> str:
    if report.data_files and not report.files:
        return "There is no checkpoint here, only data."
    failed = count_checkpoints(
        file
        for file in report.files
        if any(reaches(f.severity, report.fail_on) for f in file.findings)
    )
    counted = tally(report.findings, sum(file.suppressed for file in report.files))
    checked = count_text(count_checkpoints(report.files), "checkpoint")
    return (
        f"{failed:,} of {checked} failed: {counted}." if failed else f"{checked} passed: {counted}."
    )


def data_notes(report: Report) -> list[str]:
    notes = []
    if found := report.data_files:
        notes.append(
            f"Not checked: {count_text(len(found), 'NumPy data file')} ({list_text(found, 3)}). "
            "Name a file to have it checked."
        )
    if found := report.unread_files:
        notes.append(f"Not checked, since their formats are not read: {list_text(found, 20)}.")
    return notes


def note_lines(report: Report) -> list[str]:
    """Say each note once, with the files that it is about."""
    paths: dict[str, list[str]] = {}
    for file in report.files:
        for note in file.notes:
            paths.setdefault(note, []).append(file.folder or file.path)
    return data_notes(report) + [
        f"{note} ({found[0] if len(found) == 1 else count_text(len(found), 'checkpoint')})"
        for note, found in paths.items()
    ]


def render_check(report: Report, width: int) -> Page:
    page = Page(width)
    for block in blocks(report):
        page.gap()
        if len(block.paths) == 1:
            page.add((block.paths[0], "bold underline"))
        else:
            page.add((count_text(len(block.paths), "checkpoint"), "bold underline"))
            page.paragraph(paths_text(block.paths), "  ")
        add_findings(page, block.findings)
        page.paragraph(variation_text(block), "  ", "dim")
    add_notes(page, note_lines(report))
    page.paragraph(summary_line(report), style="bold green" if report.ok else "bold red")
    return page
