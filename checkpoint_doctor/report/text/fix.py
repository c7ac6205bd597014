"""The report of `fix`."""

from checkpoint_doctor.core.findings import Safety, Side
from checkpoint_doctor.core.results import FileReport
from checkpoint_doctor.core.text import count_text, size_text
from checkpoint_doctor.report.text.findings import (
    add_findings,
    add_notes,
    keys_text,
    problems,
    tally,
)
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.verdict import add_verdict


def render_fix(file: FileReport, width: int, dry_run: bool) -> Page:
    page = Page(width)
    page.add(
        (file.path + (f" -> {file.output}" if file.output not in (None, file.path) else ""), "bold")
    )
    for repair in file.repairs:
        is_unsafe = repair.safety is Safety.UNSAFE
        label = (
            ("  unsafe  ", "bold yellow")
            if is_unsafe
            else ("  plan    " if dry_run else "  done    ", "green")
        )
        page.paragraph(f"{repair.rule}: {repair.action}" if repair.rule else repair.action, label)
        # What was guessed or lost is listed in full.
        page.paragraph(keys_text(repair.keys, everything=is_unsafe), " " * 10, "cyan")
    add_findings(page, file.findings)
    add_notes(page, file.notes)
    add_verdict(page, _verdict(file, dry_run), file)
    return page


def _verdict(file: FileReport, dry_run: bool) -> str:
    remaining = problems(file.findings)
    left = (
        f"Left: {tally(file.findings, file.suppressed)}."
        if file.findings or file.suppressed
        else ""
    )
    if any(finding.side is Side.MODEL for finding in remaining):
        left += " The model must change; no checkpoint can mend that."
    elif any(finding.repair is Safety.UNSAFE for finding in remaining):
        left += " --unsafe would repair more."
    if file.output is None:
        planned = f"Dry run: {count_text(len(file.repairs), 'change')} planned, nothing written."
        return f"{planned if dry_run else 'Not fixed: nothing was written.'} {left}".strip()
    if not file.repairs:
        done = (
            "the file is as it was"
            if file.output == file.path
            else f"{file.output} is a verified copy"
        )
        return f"{'Not fixed' if remaining else 'Nothing to repair'}: {done}. {left}".strip()
    written = f"wrote and verified {file.output} ({file.format}, {size_text(file.size_bytes)})"
    return f"{'Partly fixed' if remaining else 'Fixed'}: {written}. {left}".strip()
