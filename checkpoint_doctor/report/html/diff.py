"""The page of `diff`: which layers moved, and how."""

from collections.abc import Iterator
from math import ceil, floor, inf, log10

from checkpoint_doctor.core.results.diff import Change, DiffReport
from checkpoint_doctor.core.text import cosine_text, count_text, size_text
from checkpoint_doctor.report.html import page as parts
from checkpoint_doctor.report.html.markup import Html, row, table, tag
from checkpoint_doctor.report.modules import by_module
from checkpoint_doctor.report.text.diff import (
    change_text,
    diff_notes,
    diff_verdict,
    output_text,
    share_text,
    where_error_enters,
)

_MOST_CHANGES = 2000


def diff_page(report: DiffReport, everything: bool = False) -> str:
    first, second = report.files
    facts = (
        f"{file.format}, {count_text(file.tensor_count, 'tensor')}, {size_text(file.size_bytes)}"
        for file in report.files
    )
    headings = ("module", "tensors", "values", "largest change", "relative L2", "cosine")
    return parts.page(
        "diff",
        f"{first.path} against {second.path}",
        " against ".join(facts),
        parts.verdict_card("good" if report.equal else "warning", diff_verdict(report)),
        (parts.section(file.path, map(parts.finding_card, file.findings)) for file in report.files),
        parts.section(
            "Outputs",
            (tag("p", tag("code", out.name), f": {output_text(out)}") for out in report.outputs),
        ),
        parts.section("Where the error enters", _errors(report)),
        parts.section(
            "Which layers moved", table(headings, _modules(report)) if report.changes else ""
        ),
        parts.section("Tensors", _changes(report.changes, everything) if report.changes else ""),
        parts.notes_section(diff_notes(report)),
    )


def _errors(report: DiffReport) -> Iterator[Html]:
    """Draw one bar for each layer call, on a scale of powers of ten."""
    errors = [layer.output_error for layer in report.layers if 0 < layer.output_error < inf]
    if not errors:
        return
    top = ceil(log10(max(errors)))
    bottom = max(min(floor(log10(min(errors))), top - 1), top - 8)

    def height(error: float) -> float:
        return min(max((log10(error) - bottom) / (top - bottom), 0.02), 1.0) if error else 0.0

    entering = where_error_enters(report)
    bars = (
        tag(
            "rect.bad" if layer in entering else "rect",
            tag("title", f"{layer.name}: {layer.input_error:.2g} in, {layer.output_error:.2g} out"),
            x=at,
            y=f"{1 - height(layer.output_error):.3f}",
            width=0.9,
            height=f"{height(layer.output_error):.3f}",
        )
        for at, layer in enumerate(report.layers)
    )
    label = (
        "The relative error of each layer's output, in the order of the calls. The scale is "
        f"logarithmic, from {10.0**bottom:g} to {10.0**top:g}. The red layers are listed below."
    )
    yield tag("p.dim", label)
    box = f"0 0 {len(report.layers)} 1"
    yield tag(
        "svg.errors", bars, viewBox=box, preserveAspectRatio="none", role="img", aria_label=label
    )
    rows = (row(o.name, f"{o.input_error:.2g}", f"{o.output_error:.2g}", o.line) for o in entering)
    yield table(("layer", "error in", "error out", "called at"), rows)


def _modules(report: DiffReport) -> Iterator[Html]:
    changed, unchanged = by_module(report)
    moves = (module.values.largest_absolute for module in changed if module.values)
    largest = max((move for move in moves if move < inf), default=0.0) or 1.0
    for name, tally, values in changed:
        if values is None:
            yield row(name, tally, "", "", "", "")
            continue
        share = share_text(values.changed, values.total)
        move = [parts.bar(values.largest_absolute / largest), f" {values.largest_absolute:.3g}"]
        yield row(
            name, tally, share, move, f"{values.relative_error:.3g}", cosine_text(values.cosine)
        )
    for label in unchanged:
        yield row(label, "unchanged", "", "", "", "", style="good")


def _changes(changes: tuple[Change, ...], everything: bool) -> Iterator[Html]:
    shown = changes if everything else changes[:_MOST_CHANGES]
    yield tag("div.prose", table(("key", "change"), (row(c.key, change_text(c)) for c in shown)))
    if hidden := len(changes) - len(shown):
        yield tag("p.dim", f"{hidden:,} more not shown; --all lists every one.")
