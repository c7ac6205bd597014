"""Findings, notes and tallies."""

from collections import Counter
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
        # A file that is one bare tensor has the empty key.
        return ", ".join(filter(None, keys))
    labels = [shorten(label, 200) for label, _ in fold(keys)]
    shown = ", ".join(labels[:_MOST_KEYS]) + (", ..." if len(labels) > _MOST_KEYS else "")
    shows_each = len(labels) == len(keys) <= _MOST_KEYS
    return shown if shows_each else f"{shown} ({count_text(len(keys), 'key')})"


def fault_and_repair(finding: Finding, blames: Mapping[Side, str] = BLAME) -> str:
    """Say who must change, which nobody must for an info, and whether `fix` can do it."""
    parts = []
    if finding.severity is Severity.WARNING and finding.side is Side.FILE:
        parts.append("in the file")
    elif finding.severity is not Severity.INFO:
        parts.append(blames[finding.side])
    if finding.repair:
        parts.append(f"{finding.repair} repair")
    return "; ".join(parts)


def add_findings(
    page: Page,
    findings: Iterable[Finding],
    everything: bool = False,
    blames: Mapping[Side, str] = BLAME,
) -> None:
    for finding in findings:
        remark = fault_and_repair(finding, blames)
        page.gap()
        page.add(
            (finding.severity.value, STYLES[finding.severity]),
            " ",
            (finding.rule, "bold"),
            (f" ({remark})" if remark else "", "dim"),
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
    counts = Counter(finding.severity for finding in findings)
    parts = [
        count_text(counts[severity], severity, "info" if severity is Severity.INFO else None)
        for severity in reversed(Severity)
        if counts[severity]
    ]
    text = list_text(parts) or "no findings"
    return f"{text} ({suppressed:,} suppressed)" if suppressed else text


def problems(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is not Severity.INFO]
