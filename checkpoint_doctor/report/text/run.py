"""The report of `run` and `watch`."""

import linecache
from dataclasses import replace

from checkpoint_doctor.core.findings import Safety, Side
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import count_text, shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.report.text.findings import (
    BLAME,
    add_findings,
    add_notes,
    keys_text,
    problems,
    tally,
)
from checkpoint_doctor.report.text.page import Page

_BLAME = {**BLAME, Side.MODEL: "the code must change", Side.PAIR: "state and code disagree"}


def render_run(report: Report, width: int) -> Page:
    page = Page(width)
    page.add()
    add_program_findings(page, report)
    add_notes(page, (note for file in report.files for note in file.notes))
    is_well = not problems(report.findings) and not report.program_status
    page.paragraph(_verdict(report), "ckpt-doctor: ", "bold green" if is_well else "bold red")
    for file in report.files:
        if file.next:
            # Never wrapped, so that it can be pasted.
            page.add("Next: ", (command_text(file.next), "bold"))
    return page


def add_program_findings(page: Page, report: Report, *, only_problems: bool = False) -> None:
    for file in report.files:
        findings = problems(file.findings) if only_problems else file.findings
        if findings or file.repairs:
            page.gap()
            page.add(("ckpt-doctor: ", "dim"), (file.path, "bold underline"))
            _add_file(page, replace(file, findings=tuple(findings)))


def _add_file(page: Page, file: FileReport) -> None:
    for repair in file.repairs:
        page.gap()
        page.add(("repaired in flight", "bold green"), " ", (repair.rule or "", "bold"))
        page.paragraph(keys_text(repair.keys), ("  keys: ", "dim"), "cyan")
        page.paragraph(repair.action, "  ")
    for finding in file.findings:
        add_findings(page, [finding], blames=_BLAME)
        for at in finding.locations:
            linecache.checkcache(at.path)
            page.add(("  at ", "dim"), (str(at), "cyan"))
            if code := linecache.getline(at.path, at.line).strip():
                page.add(f"      {shorten(without_credentials(code), 200)}")


def _verdict(report: Report) -> str:
    verdict = f"{tally(report.findings, sum(file.suppressed for file in report.files))}."
    if repairs := sum(len(file.repairs) for file in report.files):
        verdict += f" Made {count_text(repairs, 'repair')} in flight, for this run only."
    elif any(finding.repair is Safety.SAFE for finding in problems(report.findings)):
        verdict += " `run --fix` makes the safe repairs in flight."
    if status := report.program_status:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        unexplained = "" if problems(report.findings) else ", for a reason that no rule explains"
        verdict += f" The program {ending}{unexplained if status > 0 else ''}."
    return verdict
