"""The page of `diff`: which layers moved, and how."""

from collections.abc import Iterator

from checkpoint_doctor.core.results import Change, DiffReport
from checkpoint_doctor.core.text import count_text, size_text
from checkpoint_doctor.report.html import page as parts
from checkpoint_doctor.report.html.markup import Html, row, table, tag
from checkpoint_doctor.report.modules import by_module
from checkpoint_doctor.report.text.diff import change_text, diff_notes, diff_verdict, share_text

_MOST_CHANGES = 2000


def diff_page(report: DiffReport, everything: bool = False) -> str:
    first, second = report.files
    facts = (
        f"{own.format}, {count_text(own.tensor_count, 'tensor')}, {size_text(own.size_bytes)}"
        for own in report.files
    )
    headings = ("module", "tensors", "values", "largest change", "relative")
    return parts.page(
        "diff",
        f"{first.path} against {second.path}",
        " against ".join(facts),
        parts.verdict_card("good" if report.equal else "warning", diff_verdict(report)),
        (parts.section(own.path, map(parts.finding_card, own.findings)) for own in report.files),
        parts.section(
            "Which layers moved", table(headings, _modules(report)) if report.changes else ""
        ),
        parts.section("Tensors", _changes(report.changes, everything) if report.changes else ""),
        parts.notes_section(diff_notes(report)),
    )


def _modules(report: DiffReport) -> Iterator[Html]:
    changed, unchanged = by_module(report)
    moves = (module.values.largest_absolute for module in changed if module.values)
    largest = max((move for move in moves if move < float("inf")), default=0.0) or 1.0
    for name, tally, values in changed:
        if values is None:
            yield row(name, tally, "", "", "")
            continue
        share = share_text(values.changed, values.total)
        move = [parts.bar(values.largest_absolute / largest), f" {values.largest_absolute:.3g}"]
        yield row(name, tally, share, move, f"{values.largest_relative:.3g}")
    for label in unchanged:
        yield row(label, "unchanged", "", "", "", style="good")


def _changes(changes: tuple[Change, ...], everything: bool) -> Iterator[Html]:
    shown = changes if everything else changes[:_MOST_CHANGES]
    yield tag("div.prose", table(("key", "change"), (row(c.key, change_text(c)) for c in shown)))
    if hidden := len(changes) - len(shown):
        yield tag("p.dim", f"{hidden:,} more not shown; --all lists every one.")
