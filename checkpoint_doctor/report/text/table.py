"""The per-key table."""

from collections.abc import Sequence

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.keys import fold
from checkpoint_doctor.core.reports import FileReport, ModelTensorInfo, TensorInfo
from checkpoint_doctor.core.text import count_text, shorten, size_text
from checkpoint_doctor.report.text.findings import problems
from checkpoint_doctor.report.text.page import Page

MOST_HEALTHY_ROWS = 30
MOST_FAULTY_ROWS = 40
_HEADINGS = ("shape", "stride", "contig", "dtype")
_ABSENT = ("(absent)", "", "", "")

_Entry = tuple[str, TensorInfo | None, ModelTensorInfo | None]
_Row = tuple[str, Sequence[str], str]


def shape_text(shape: Sequence[int] | None) -> str:
    return "lazy" if shape is None else "x".join(map(str, shape)) or "scalar"


def _cells(info: TensorInfo | ModelTensorInfo | None) -> tuple[str, ...]:
    if info is None:
        return _ABSENT
    contiguity = "yes" if info.contiguous else "no"
    if isinstance(info, TensorInfo) and info.form in ("sparse", "nested", "meta"):
        contiguity = info.form
    elif (
        not info.contiguous
        and info.shape
        and info.stride
        and layout.overlaps(info.shape, info.stride)
    ):
        contiguity = "expand"
    stride = ",".join(map(str, info.stride or ())) or "-"
    return (
        shorten(shape_text(info.shape), 24),
        shorten(stride, 24),
        contiguity,
        shorten(info.dtype, 16),
    )


def add_table(page: Page, file: FileReport, everything: bool) -> None:
    entries: list[_Entry] = [(t.key, t, t.model) for t in file.tensors]
    entries += [(t.key, None, t) for t in file.model_only]
    if not entries:
        return
    named = {key for finding in problems(file.findings) for key in finding.keys}
    faulty = [
        key in named or (model is not None and model.key in named) for key, _, model in entries
    ]
    folded = _folded(entries, faulty, everything)
    shown = folded if everything else _within_limits(folded, faulty)
    rows = (_paired_rows if file.model else _file_rows)(shown, entries, faulty)
    if (
        file.model
        and sum(max(len(row[1][i]) + 1 for row in rows if row[1]) for i in range(9)) >= page.width
    ):
        rows = _stacked(rows)
    if not everything:
        rows = [(_elided(name, page.width), cells, style) for name, cells, style in rows]
    page.gap()
    page.table(rows)
    if hidden := sum(len(members) for _, members in folded) - sum(
        len(members) for _, members in shown
    ):
        page.add((f"  ... and {count_text(hidden, 'more tensor')}; --all lists every one", "dim"))


def _elided(name: str, width: int) -> str:
    """Cut from the middle, since both ends of a key tell."""
    if len(name) <= width:
        return name
    return f"{name[: width // 2 - 3]}...{name[-(width // 2) :]}"


def _folded(
    entries: list[_Entry], faulty: list[bool], everything: bool
) -> list[tuple[str, list[int]]]:
    keys = [key for key, _, _ in entries]
    if everything:
        return [(key, [position]) for position, key in enumerate(keys)]
    kinds = [
        (
            bad,
            info and (info.shape, info.stride, info.dtype, info.form, info.device, info.tied_to),
            model and (model.shape, model.stride, model.dtype),
        )
        for bad, (_, info, model) in zip(faulty, entries, strict=True)
    ]
    return fold(keys, kinds)


def _within_limits(
    rows: list[tuple[str, list[int]]], faulty: list[bool]
) -> list[tuple[str, list[int]]]:
    left = {False: MOST_HEALTHY_ROWS, True: MOST_FAULTY_ROWS}
    kept = []
    for row in rows:
        left[faulty[row[1][0]]] -= 1
        if left[faulty[row[1][0]]] >= 0:
            kept.append(row)
    return kept


def _named_rows(label: str, cells: Sequence[str], info: TensorInfo | None, bad: bool) -> list[_Row]:
    rows: list[_Row] = [
        (f"{'!' if bad else ' '} {label or '(the tensor)'}", cells, "yellow" if bad else "")
    ]
    if info is not None and info.tied_to is not None:
        rows.append((f"    tied to {info.tied_to}", (), "dim"))
    return rows


def _file_rows(
    shown: list[tuple[str, list[int]]], entries: list[_Entry], faulty: list[bool]
) -> list[_Row]:
    tagged = any(info and info.device != "cpu" for _, info, _ in entries)
    rows: list[_Row] = [("  key", (*_HEADINGS, "size", "device" * tagged), "bold")]
    for label, members in shown:
        info = entries[members[0]][1]
        assert info is not None
        cells = (*_cells(info), size_text(info.size_bytes), shorten(info.device, 12) * tagged)
        rows += _named_rows(label, cells, info, faulty[members[0]])
    return rows


def _paired_rows(
    shown: list[tuple[str, list[int]]], entries: list[_Entry], faulty: list[bool]
) -> list[_Row]:
    rows: list[_Row] = [("", ("FILE", "", "", "", "|", "MODEL", "", "", ""), "bold")]
    rows.append(("  key", (*_HEADINGS, "|", *_HEADINGS), "bold"))
    for label, members in shown:
        _, info, model = entries[members[0]]
        rows += _named_rows(label, (*_cells(info), "|", *_cells(model)), info, faulty[members[0]])
    return rows


def _stacked(rows: list[_Row]) -> list[_Row]:
    """Put the model under the file where the two do not fit side by side."""
    stacked: list[_Row] = [("  key", ("", *_HEADINGS), "bold")]
    for name, cells, style in rows[2:]:
        if cells:
            stacked += [(name, ("file", *cells[:4]), style), ("", ("model", *cells[5:]), style)]
        else:
            stacked.append((name, cells, style))
    return stacked
