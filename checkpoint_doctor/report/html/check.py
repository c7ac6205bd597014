"""The page of `check`."""

from collections.abc import Iterator

from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import count_text, size_text
from checkpoint_doctor.report.folding import blocks, paths_text, variation_text
from checkpoint_doctor.report.html import page as parts
from checkpoint_doctor.report.html.markup import Html, row, table, tag
from checkpoint_doctor.report.text.check import count_checkpoints, note_lines, summary_line
from checkpoint_doctor.report.text.findings import tally


def render(report: Report) -> str:
    rows = [
        row(
            file.path,
            file.format,
            size_text(file.size_bytes),
            tally(file.findings, file.suppressed),
            style=parts.tone_of(file.findings).replace("good", ""),
        )
        for file in report.files
    ]
    return parts.page(
        "check",
        count_text(count_checkpoints(report.files), "checkpoint"),
        f"{size_text(sum(file.size_bytes for file in report.files))} in all",
        parts.verdict_card("good" if report.ok else "error", summary_line(report)),
        parts.section("Findings", _findings(report)),
        parts.section(
            "Checkpoints", table(("path", "format", "size", "findings"), rows) if rows else ""
        ),
        parts.notes_section(note_lines(report)),
    )


def _findings(report: Report) -> Iterator[Html]:
    for block in blocks(report):
        yield tag("h3", paths_text(block.paths))
        yield from (
            parts.finding_card(finding, variation_text(block)) for finding in block.findings
        )
