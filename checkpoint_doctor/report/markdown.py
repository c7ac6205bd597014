"""Markdown, for a CI job's summary."""

import re

from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.report.folding import blocks, paths_text, variation_text
from checkpoint_doctor.report.text.check import note_lines, summary_line
from checkpoint_doctor.report.text.findings import keys_text
from checkpoint_doctor.report.wording import repository_path

# Markup, HTML, table cells, mentions, and what turns a bare address into a link.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(text))


def render(report: Report) -> str:
    lines = ["## ckpt-doctor", "", f"**{summary_line(report)}**", ""]
    if report.findings:
        lines += [
            "| Checkpoint | Severity | Rule | Side | Keys | Finding |",
            "|---|---|---|---|---|---|",
        ]
        for block in blocks(report):
            where = paths_text([repository_path(path) for path in block.paths])
            if len(block.paths) > 1:
                where = f"{len(block.paths):,} checkpoints: {where}"
            for finding in block.findings:
                cells = (
                    where,
                    finding.severity,
                    finding.rule,
                    finding.side,
                    keys_text(finding.keys),
                    f"{finding.message} {finding.hint} {variation_text(block)}".strip(),
                )
                lines.append(f"| {' | '.join(map(_text, cells))} |")
        lines.append("")
    lines += [f"- Note: {_text(note)}" for note in note_lines(report)]
    return "\n".join(lines).rstrip() + "\n"
