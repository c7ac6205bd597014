"""Annotations for GitHub Actions."""

from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.report.text.check import note_lines, summary_line
from checkpoint_doctor.report.wording import repository_path, sentence

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def _data(text: str) -> str:
    # `##[` opens a workflow command of the older kind, anywhere in a line.
    return printable(text).replace("%", "%25").replace("##[", "#\\#[")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def render(report: Report) -> str:
    lines = [
        f"::{_COMMANDS[finding.severity]} "
        f"file={_property(repository_path(finding.file or file.path))},title=ckpt-doctor "
        f"{finding.rule}::{_data(f'{file.path}: {sentence(finding)}')}"
        for file in report.files
        for finding in file.findings
    ]
    lines += [f"note: {_data(note)}" for note in note_lines(report)]
    return "\n".join([*lines, summary_line(report), ""])
