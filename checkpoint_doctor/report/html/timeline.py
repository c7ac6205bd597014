"""The page of `timeline`: charts of the run, and a map of its layers against its steps."""

import math
from collections.abc import Iterator

from checkpoint_doctor.core.results.timeline import TimelineReport
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.report import history
from checkpoint_doctor.report.history import Numbers, Row
from checkpoint_doctor.report.html import page as parts
from checkpoint_doctor.report.html.markup import Content, Html, row, table, tag
from checkpoint_doctor.report.text.check import note_lines

_MOST_ROWS = 80
_MOST_TICKS = 6
# Beyond this many cells, their tooltips would be most of the page.
_MOST_TOOLTIPS = 20_000
# The map's shades run over this many powers of ten, down from the largest movement.
_DECADES = 3


def timeline_page(report: TimelineReport, everything: bool = False) -> str:
    count, (outcome, last_good) = len(report.files), history.verdict(report)
    rows = history.rows(report, None if everything else _MOST_ROWS)
    ends = dict.fromkeys(history.point_text(report, at) for at in (0, count - 1))
    return parts.page(
        "timeline",
        f"A run of {count_text(count, 'checkpoint')}",
        " to ".join(ends),
        parts.verdict_card(parts.tone_of(report.findings), outcome, last_good),
        parts.section("The run", _charts(report, rows)),
        parts.section("How far each layer moved", _map(report, rows) if count > 1 else ""),
        parts.section("Findings", _findings(report, everything)),
        parts.section("Checkpoints", _checkpoints(report)),
        parts.notes_section([*report.notes, *note_lines(report)]),
    )


def _drawing(kind: str, count: int, label: str, *content: Content) -> Html:
    """It stretches to any width. Its words are outside it, and so keep their size."""
    box = f"0 0 {count} 1"
    return tag(
        f"svg.{kind}",
        content,
        viewBox=box,
        preserveAspectRatio="none",
        role="img",
        aria_label=label,
    )


def _charts(report: TimelineReport, rows: list[Row]) -> Iterator[Html]:
    shade = [
        tag("rect.bad", x=at, width=1, height=1, opacity=0.16, shape_rendering="crispEdges")
        for at, is_bad in enumerate(history.spoiled_points(report))
        if is_bad
    ]
    curves = [
        ("Loss", report.losses),
        ("Learning rate", report.learning_rates),
        ("Norm of all weights", history.together([layer.norms for layer in rows])),
    ]
    named = [layer for layer in rows if layer.is_named_by_a_finding]
    curves += [(f"Norm of {layer.name}", layer.norms) for layer in named[:2]]
    for name, numbers in curves:
        if span := history.span_text(numbers):
            span += ", on a log scale" if history.is_logarithmic(numbers) else ""
            label = tag("div", name, tag("span.dim", span))
            drawing = _drawing("", len(numbers), f"{name}: {span}", shade, _curve(report, numbers))
            yield tag("div.lane.chart", label, drawing)
    yield _axis(report)


def _curve(report: TimelineReport, numbers: Numbers) -> Iterator[Html]:
    line, dots, pen = "", "", "M"
    for at, height in enumerate(history.heights(numbers)):
        if height is not None and math.isfinite(height):
            place = f"{at + 0.5} {0.9 - 0.8 * height:.3f}"
            line, dots, pen = f"{line}{pen}{place}", f"{dots}M{place}h0", "L"
        elif height is not None:
            pen = "M"
    yield tag("path.curve", d=line)
    yield tag("path.dots", d=dots) if len(numbers) <= 60 else Html()
    for at, number in enumerate(numbers):
        if number is not None:
            tooltip = tag("title", f"{history.point_text(report, at)}: {number:.4g}")
            yield tag("rect", tooltip, x=at, width=1, height=1, opacity=0)


def _axis(report: TimelineReport) -> Html:
    count = len(report.files)
    every = -(-count // _MOST_TICKS)
    has_steps = any(step is not None for step in report.steps)
    ticks = (
        tag("span", f"{label:,}", style=f"left:{100 * (at + 0.5) / count:.2f}%")
        for at in range(every // 2, count - every // 3, every)
        if (label := report.steps[at] if has_steps else at + 1) is not None
    )
    return tag(
        "div.lane.dim",
        tag("div", report.unit if has_steps else "checkpoint"),
        tag("div.axis", ticks),
    )


def _map(report: TimelineReport, rows: list[Row]) -> Iterator[Html]:
    if not rows:
        return
    moves = [move for layer in rows for move in layer.moved if move and math.isfinite(move)]
    largest, count = max(moves, default=1.0), len(report.files)
    yield tag(
        "p.dim",
        "Each cell is the distance from the checkpoint before, as a share of the layer's norm. The "
        f"strongest blue is {largest:.2g}, the faintest {largest / 10**_DECADES:.2g} or less, and "
        "an empty cell did not move. Red is NaN or infinity.",
    )
    for layer in rows:
        cells = []
        for at, (norm, move) in enumerate(zip(layer.norms, layer.moved, strict=True)):
            if norm is None or (math.isfinite(norm) and not move):
                continue
            is_finite = math.isfinite(norm) and move is not None and math.isfinite(move)
            strength = (
                max(1 + math.log10(move / largest) / _DECADES, 0) if move and is_finite else 1
            )
            words = f"{history.point_text(report, at)}: norm {norm:.3g}, moved {move or 0:.2g}"
            tooltip = tag("title", words) if len(rows) * count <= _MOST_TOOLTIPS else ""
            name, opacity = "rect" if is_finite else "rect.bad", f"{0.08 + 0.92 * strength:.2f}"
            cells.append(tag(name, tooltip, x=at, width=1, height=1, opacity=opacity))
        label = tag("div.key.tone.error" if layer.is_named_by_a_finding else "div.key", layer.name)
        words = f"{layer.name}: norm {history.span_text(layer.norms)}"
        yield tag("div.lane", label, _drawing("cells", count, words, cells))
    yield _axis(report)


def _findings(report: TimelineReport, everything: bool) -> Iterator[Html]:
    shown = None
    for at, finding, repeats in history.events(report, everything):
        if at != shown:
            yield tag("h3", history.point_text(report, shown := at))
        remark = (
            f"The same is found in {count_text(repeats, 'later checkpoint')}." if repeats else ""
        )
        yield parts.finding_card(finding, remark)


def _checkpoints(report: TimelineReport) -> Html:
    def line(at: int) -> Html:
        file, step = report.files[at], report.steps[at]
        numbers = (report.losses[at], report.learning_rates[at])
        is_last, tone = file.path == report.last_good, parts.tone_of(file.findings)
        rules = dict.fromkeys(finding.rule for finding in file.findings)
        return row(
            file.path,
            "" if step is None else f"{step:,}",
            *("" if number is None else f"{number:.4g}" for number in numbers),
            ", ".join(["the last good one", *rules] if is_last else rules),
            style=tone if is_last or tone != "good" else "",
        )

    headings = ("path", report.unit, "loss", "learning rate", "findings")
    return table(headings, map(line, range(len(report.files))))
