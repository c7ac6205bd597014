"""The report of `diff`, grouped by module."""

from collections import Counter

from checkpoint_doctor.core.results.diff import (
    Change,
    DiffReport,
    LayerChange,
    OutputChange,
    ValueChange,
)
from checkpoint_doctor.core.results.files import TensorInfo
from checkpoint_doctor.core.text import (
    closeness_text,
    cosine_text,
    count_text,
    dims_text,
    list_text,
    size_text,
)
from checkpoint_doctor.report.modules import by_module
from checkpoint_doctor.report.text.findings import add_findings, add_notes
from checkpoint_doctor.report.text.page import Page

_MOST_ROWS = 40
_MOST_ENTRIES = 5


def render_diff(report: DiffReport, width: int, everything: bool = False) -> Page:
    page = Page(width)
    for sign, file in zip("-+", report.files, strict=True):
        page.paragraph(
            f"{file.path} ({file.format}, {count_text(file.tensor_count, 'tensor')}, "
            f"{size_text(file.size_bytes)})",
            f"{sign} ",
            "bold",
        )
    for file in report.files:
        if file.findings:
            page.gap()
            page.add((file.path, "bold underline"))
            add_findings(page, file.findings)
    if report.outputs:
        _add_outputs(page, report)
    if any("values" in change.kinds for change in report.changes):
        _add_modules(page, report, everything)
    if report.changes:
        _add_changes(page, report.changes, everything)
    add_notes(page, diff_notes(report))
    page.paragraph(diff_verdict(report), style="bold green" if report.equal else "bold red")
    return page


def output_text(output: OutputChange) -> str:
    if output.shape_after is None:
        return "only the first returns it"
    if output.shape_after != output.shape_before:
        return f"shape {dims_text(output.shape_before)} -> {dims_text(output.shape_after)}"
    return closeness_text(output.relative_error, output.cosine, output.top_agreement)


def where_error_enters(report: DiffReport) -> list[LayerChange]:
    """Return the first call that adds to the error, and those that add most, in their order."""
    adding = [layer for layer in report.layers if layer.output_error > layer.input_error]
    inner = (layer for layer in adding if layer.is_innermost)
    ranked = sorted(inner, key=lambda layer: layer.input_error - layer.output_error)
    most = ranked[: _MOST_ENTRIES - 1]
    # An inner layer that is given other values only passes on what its caller did.
    first = next((layer for layer in adding if not layer.input_error), None)
    chosen = [layer for layer in adding if layer in most and layer is not first]
    return [first, *chosen] if first else chosen


def _add_outputs(page: Page, report: DiffReport) -> None:
    page.gap()
    for output in report.outputs:
        page.paragraph(f"Output {output.name}: {output_text(output)}.", style="bold")
    rows = [
        (f"  {layer.name}", [f"{layer.input_error:.2g}", f"{layer.output_error:.2g}"], "yellow")
        for layer in where_error_enters(report)
    ]
    if rows:
        page.gap()
        page.table([("  where the error enters", ["error in", "error out"], "bold"), *rows])


def diff_notes(report: DiffReport) -> list[str]:
    changes = report.config_changes
    return [*([f"The configs differ. {list_text(changes, 20)}."] if changes else []), *report.notes]


def diff_verdict(report: DiffReport) -> str:
    kinds = Counter(kind for change in report.changes for kind in change.kinds)
    kinds += Counter(config=len(report.config_changes))
    parts = (f"{n:,} {kind if kind.endswith('ed') else f'in {kind}'}" for kind, n in kinds.items())
    counted = list_text(parts, len(kinds))
    same = f"{count_text(len(report.unchanged), 'tensor')} unchanged"
    if report.outputs:
        worst = max(output.relative_error for output in report.outputs)
        same += f"; the outputs differ by {worst:.3g}" if worst else "; the outputs are the same"
    if not report.equal:
        return f"Different: {counted}; {same}." if counted else f"Not equal: {same}."
    scope = "Equal" if report.files[0].values_read else "Equal in structure"
    return f"{scope}, apart from layout: {counted}; {same}." if counted else f"{scope}: {same}."


def _add_modules(page: Page, report: DiffReport, everything: bool) -> None:
    changed, unchanged = by_module(report)
    rows = [(f"  {label}", ["unchanged", "", "", "", ""], "green") for label in unchanged]
    for name, tally, values in changed:
        numbers = ["", "", "", ""]
        if values is not None:
            numbers = [
                share_text(values.changed, values.total),
                f"{values.largest_absolute:.3g}",
                f"{values.relative_error:.3g}",
                cosine_text(values.cosine),
            ]
        rows.append((f"  {name}", [tally, *numbers], "yellow"))
    page.gap()
    page.table(
        [
            ("  module", ["tensors", "values", "max abs", "rel L2", "cosine"], "bold"),
            *rows[: None if everything else 2 * _MOST_ROWS],
        ]
    )
    if not everything and len(rows) > 2 * _MOST_ROWS:
        page.add((f"  ... and {count_text(len(rows) - 2 * _MOST_ROWS, 'more module')}", "dim"))


def _add_changes(page: Page, changes: tuple[Change, ...], everything: bool) -> None:
    page.gap()
    for change in changes[: None if everything else _MOST_ROWS]:
        sign, style = {"added": ("+ ", "green"), "removed": ("- ", "red")}.get(
            change.kinds[0], ("~ ", "yellow")
        )
        page.paragraph(f"{change.key or '(the tensor)'}: {change_text(change)}", (sign, style))
    if not everything and len(changes) > _MOST_ROWS:
        page.add((f"... and {len(changes) - _MOST_ROWS:,} more; --all lists every one", "dim"))


def share_text(changed: int, total: int) -> str:
    share = 100 * changed / max(total, 1)
    if 99.9 < share < 100:
        return ">99.9%"
    return "<0.01%" if 0 < share < 0.01 else f"{share:.3g}%"


def _values_text(values: ValueChange) -> str:
    return (
        f"{share_text(values.changed, values.total)} of the values, by up to "
        f"{values.largest_absolute:.3g} ({closeness_text(values.relative_error, values.cosine)})"
    )


def _aspect(info: TensorInfo, kind: str) -> str:
    return {
        "shape": dims_text(info.shape),
        "stride": dims_text(info.stride or ()),
        "dtype": info.dtype if info.form == "dense" else f"{info.form} {info.dtype}",
    }[kind]


def change_text(change: Change) -> str:
    return "; ".join(_detail(change, kind) for kind in change.kinds)


def _detail(change: Change, kind: str) -> str:
    old, new = change.before, change.after
    if old is None or new is None:
        info = old or new
        assert info is not None
        return f"{kind}, {info.dtype} {dims_text(info.shape)}"
    if kind == "renamed":
        return f"renamed to {new.key}"
    if kind == "ties" and new.tied_to:
        return f"now tied to {new.tied_to}"
    if kind == "ties":
        return f"no longer tied to {old.tied_to}" if old.tied_to else "ties changed"
    if kind == "values" and change.values is not None:
        return _values_text(change.values)
    return f"{kind} {_aspect(old, kind)} -> {_aspect(new, kind)}"
