"""The report of `timeline`."""

import math

from checkpoint_doctor.core.results.timeline import TimelineReport
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.report import history
from checkpoint_doctor.report.text.check import note_lines
from checkpoint_doctor.report.text.findings import add_findings, add_notes
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.statistics import BLOCKS

_MOST_ROWS = 24


def render_timeline(report: TimelineReport, width: int, everything: bool = False) -> Page:
    page, count = Page(width), len(report.files)
    cells = min(count, max((width - 48) // 2, 8))
    ends = dict.fromkeys(history.point_text(report, at) for at in (0, count - 1))
    page.paragraph(f"{count_text(count, 'checkpoint')}: {' to '.join(ends)}", style="bold")
    _add_records(page, report, min(count, max(width - 42, 8)))
    shown = None
    for at, finding, repeats in history.events(report, everything):
        if at != shown:
            page.gap()
            page.add((history.point_text(report, shown := at), "bold underline"))
        add_findings(page, [finding], everything)
        if repeats:
            more = count_text(repeats, "later checkpoint")
            page.paragraph(f"The same is found in {more}; --all shows each.", "  ", "dim")
    _add_layers(page, report, cells, everything)
    add_notes(page, [*report.notes, *note_lines(report)])
    outcome, last_good = history.verdict(report)
    page.paragraph(outcome, style="bold red" if any(history.bad_points(report)) else "bold green")
    page.add((last_good, "bold"))
    return page


def _add_records(page: Page, report: TimelineReport, cells: int) -> None:
    lines = [
        (f"  {name}", [_sparkline(numbers, cells, name != "loss"), history.span_text(numbers)], "")
        for name, numbers in (("loss", report.losses), ("learning rate", report.learning_rates))
        if history.span_text(numbers)
    ]
    if any(bad := history.spoiled_points(report)):
        marks = "".join("x" if any(bad[part]) else "." for part in _parts(len(bad), cells))
        lines.append(("  spoiled", [marks, ""], "red"))
    if lines:
        page.gap()
        page.table(lines)


def _add_layers(page: Page, report: TimelineReport, cells: int, everything: bool) -> None:
    rows = history.rows(report, None if everything else _MOST_ROWS)
    if not rows:
        return
    lines = [("  layer", ["norm", "", "moved"], "bold")]
    for number, row in enumerate(rows):
        if everything or number < _MOST_ROWS or row.is_named_by_a_finding:
            is_frozen = set(row.moved) == {None, 0.0}
            moved = "frozen" if is_frozen else _sparkline(row.moved, cells, from_zero=True)
            columns = [_sparkline(row.norms, cells), history.span_text(row.norms), moved]
            lines.append((f"  {row.name}", columns, "red" if row.is_named_by_a_finding else ""))
    page.gap()
    page.table(lines)
    if hidden := len(rows) - len(lines) + 1:
        page.add((f"  ... and {count_text(hidden, 'more layer')}; --all lists every one", "dim"))


def _parts(count: int, cells: int) -> list[slice]:
    return [slice(count * cell // cells, count * (cell + 1) // cells) for cell in range(cells)]


def _sparkline(numbers: history.Numbers, cells: int, from_zero: bool = False) -> str:
    """Where checkpoints share a cell it shows the largest. `!` is NaN or infinity."""
    heights = history.heights(numbers, from_zero=from_zero)

    def cell(part: slice) -> str:
        known = [height for height in heights[part] if height is not None]
        if not all(map(math.isfinite, known)):
            return "!"
        return BLOCKS[round(max(known) * (len(BLOCKS) - 1))] if known else " "

    return "".join(map(cell, _parts(len(heights), cells)))
