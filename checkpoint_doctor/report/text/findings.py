"""Findings, notes and tallies."""

from collections.abc import Iterable, Mapping, Sequence

from checkpoint_doctor.core.findings import Finding, Severity, Side
from checkpoint_doctor.core.keys import fold
from checkpoint_doctor.core.text import count_text, list_text, shorten
from checkpoint_doctor.report.text.page import Page

STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "bold blue"}
BLAME = {
    Side.FILE: "the file must change",
    Side.MODEL: "the model must change",
    Side.PAIR: "file and model disagree",
}
_MOST_KEYS = 8


def keys_text(keys: Sequence[str], everything: bool = False) -> str:
    """List keys with repeated layers folded, and say how many there are if not all show."""
    if everything or len(keys) <= _MOST_KEYS // 2:
        return ", ".join(key or "(the tensor)" for key in keys)
    labels = [shorten(label, 200) for label, _ in fold(keys)]
    shown = ", ".join(labels[:_MOST_KEYS]) + (", ..." if len(labels) > _MOST_KEYS else "")
    return (
        shown
        if len(labels) == len(keys) <= _MOST_KEYS
        else f"{shown} ({count_text(len(keys), 'key')})"
    )


def add_findings(
    page: Page,
    findings: Iterable[Finding],
    everything: bool = False,
    blames: Mapping[Side, str] = BLAME,
) -> None:
    for finding in findings:
        blame = finding.side.value if finding.severity is Severity.INFO else blames[finding.side]
        if finding.severity is Severity.WARNING and finding.side is Side.FILE:
            blame = "in the file"
        repair = f"; {finding.repair} repair" if finding.repair else ""
        page.gap()
        page.add(
            (finding.severity.value, STYLES[finding.severity]),
            " ",
            (finding.rule, "bold"),
            (f" ({blame}{repair})", "dim"),
        )
        page.paragraph(keys_text(finding.keys, everything), ("  keys: ", "dim"), "cyan")
        page.paragraph(finding.message, "  ")
        page.advice(finding.hint, ("  help: ", "green"))


def add_notes(page: Page, notes: Iterable[str]) -> None:
    page.gap()
    for note in notes:
        page.paragraph(note, ("note: ", "dim"), "dim")
    page.gap()


def tally(findings: Sequence[Finding], suppressed: int = 0) -> str:
    counts = [
        (sum(f.severity is severity for f in findings), severity.value)
        for severity in reversed(Severity)
    ]
    parts = [count_text(count, noun) for count, noun in counts if count]
    return (list_text(parts) or "no findings") + (
        f" ({suppressed:,} suppressed)" if suppressed else ""
    )


def problems(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is not Severity.INFO]
