"""The per-key table."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.keys import fold
from checkpoint_doctor.core.results.files import FileReport, ModelTensorInfo, TensorInfo
from checkpoint_doctor.core.text import count_text, list_text, printable, shorten, size_text
from checkpoint_doctor.report.text.findings import problems
from checkpoint_doctor.report.text.long_keys import elided, fitted
from checkpoint_doctor.report.text.page import Page

_MOST_HEALTHY_ROWS = 30
_MOST_FAULTY_ROWS = 40
_FEW_ROWS = 12
_EXAMPLES = 4
_RARE = 3
_LEAST_KEY_ROOM = 16
_HEADINGS = ("shape", "stride", "contig", "dtype")
_ABSENT = ("(absent)", "", "", "")
_BLANK = ("", "", "", "")
_NO_FAULTS: frozenset[str] = frozenset()

_Row = tuple[str, Sequence[str], str]


class _Entry(NamedTuple):
    label: str
    file: TensorInfo | None
    model: ModelTensorInfo | None
    # The rules that find fault with it.
    faults: frozenset[str]
    # How many keys it stands for.
    key_count: int = 1
    heading: str = ""
    # Whether it is held against the model. An optimizer's state, say, was never wanted there.
    concerns_the_model: bool = False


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
    entries = _entries(file)
    if not entries:
        return
    state: list[_Entry] = []
    shown = entries
    if not everything:
        listed, state = _without_optimizer_state(entries, frozenset(file.optimizer_keys))
        shown = _within_limits(_folded(listed))
    lay_out = _layout_for(shown, page, everything) if file.model else _file_rows
    rows = lay_out(shown)
    if not everything:
        rows = lay_out(_with_fitted_labels(shown, max(_room(page, rows), _LEAST_KEY_ROOM)))
        rows = [(elided(name, page.width), cells, style) for name, cells, style in rows]
    page.gap()
    page.table(rows)
    hidden = len(entries) - len(state) - sum(entry.key_count for entry in shown)
    left_out = [count_text(hidden, "more tensor")] if hidden else []
    left_out += [f"{count_text(len(state), 'tensor')} of optimizer state"] if state else []
    if left_out:
        page.paragraph(f"... and {list_text(left_out)}; --all lists every one", "  ", "dim")


def _with_fitted_labels(entries: list[_Entry], room: int) -> list[_Entry]:
    """The few keys that have a rare fault stay whole, to be copied and searched for."""
    counts = Counter(entry.faults for entry in entries)
    cut = [n for n, entry in enumerate(entries) if not entry.faults or counts[entry.faults] > _RARE]
    result = list(entries)
    labels = fitted([printable(entries[n].label) for n in cut], room)
    for n, (heading, label) in zip(cut, labels, strict=True):
        result[n] = entries[n]._replace(heading=heading, label=label)
    return result


def _room(page: Page, rows: list[_Row]) -> int:
    """Return the columns left for a key, after its mark."""
    return page.room_for_names([cells for _, cells, _ in rows]) - len("! ")


def _without_optimizer_state(
    entries: list[_Entry], keys: frozenset[str]
) -> tuple[list[_Entry], list[_Entry]]:
    """An optimizer repeats the weights' shapes. A few examples of each of its faults are enough."""
    if len(entries) <= _FEW_ROWS:
        return entries, []
    has_weights = len(keys) < len(entries)
    listed: list[_Entry] = []
    state: list[_Entry] = []
    examples: Counter[frozenset[str]] = Counter()
    for entry in entries:
        is_state = entry.label in keys
        examples[entry.faults] += is_state
        is_example = (entry.faults or not has_weights) and examples[entry.faults] <= _EXAMPLES
        (state if is_state and not is_example else listed).append(entry)
    return listed, state


def _entries(file: FileReport) -> list[_Entry]:
    rules: dict[str, frozenset[str]] = {}
    for finding in problems(file.findings):
        rules |= {key: rules.get(key, _NO_FAULTS) | {finding.rule} for key in finding.keys}
    unwanted = {k for f in problems(file.findings) if f.side is Side.PAIR for k in f.keys}
    unwanted -= set(file.optimizer_keys)

    def entry(key: str, info: TensorInfo | None, model: ModelTensorInfo | None) -> _Entry:
        on_model = rules.get(model.key, _NO_FAULTS) if model else _NO_FAULTS
        faults = rules.get(key, _NO_FAULTS) | on_model
        return _Entry(key, info, model, faults, concerns_the_model=bool(model) or key in unwanted)

    in_file = [entry(info.key, info, info.model) for info in file.tensors]
    return in_file + [entry(model.key, None, model) for model in file.model_only]


def _folded(entries: list[_Entry]) -> list[_Entry]:
    kinds = [
        (
            faults,
            info and (info.shape, info.stride, info.dtype, info.form, info.device, info.tied_to),
            model and (model.shape, model.stride, model.dtype),
        )
        for _, info, model, faults, *_ in entries
    ]
    return [
        entries[members[0]]._replace(label=label, key_count=len(members))
        for label, members in fold([entry.label for entry in entries], kinds)
    ]


def _within_limits(entries: list[_Entry]) -> list[_Entry]:
    """Give each set of faults its own share, so that one on every key hides no other."""
    faulty = [entry.faults for entry in entries if entry.faults]
    share = _MOST_FAULTY_ROWS
    if len(faulty) > _MOST_FAULTY_ROWS:
        share = max(_MOST_FAULTY_ROWS // len(set(faulty)), 1)
    left = dict.fromkeys(faulty, share)
    # Beside faults, a long list of healthy rows would push the findings off the screen.
    left[_NO_FAULTS] = _FEW_ROWS if faulty else _MOST_HEALTHY_ROWS
    kept = []
    for entry in entries:
        left[entry.faults] -= 1
        if left[entry.faults] >= 0:
            kept.append(entry)
    return kept


def _rows_for(entry: _Entry, first: Sequence[str], *others: Sequence[str]) -> list[_Row]:
    mark, style = ("!", "yellow") if entry.faults else (" ", "")
    rows: list[_Row] = [(f"  {entry.heading}", (), "dim")] if entry.heading else []
    rows.append((f"{mark} {entry.label or '(the tensor)'}", first, style))
    rows += [("", cells, style) for cells in others]
    if entry.file is not None and entry.file.tied_to is not None:
        rows.append((f"    tied to {entry.file.tied_to}", (), "dim"))
    return rows


def _file_rows(entries: list[_Entry]) -> list[_Row]:
    tagged = any(entry.file and entry.file.device != "cpu" for entry in entries)
    rows: list[_Row] = [("  key", (*_HEADINGS, "size", "device" if tagged else ""), "bold")]
    for entry in entries:
        info = entry.file
        assert info is not None
        device = shorten(info.device, 12) if tagged else ""
        rows += _rows_for(entry, (*_cells(info), size_text(info.size_bytes), device))
    return rows


def _layout_for(
    entries: list[_Entry], page: Page, everything: bool
) -> Callable[[list[_Entry]], list[_Row]]:
    """File and model go side by side, if that leaves room for the keys."""
    room = _room(page, _paired_rows(entries))
    longest = 0 if everything else max((len(entry.label) for entry in entries), default=0)
    return _paired_rows if room >= min(longest, _LEAST_KEY_ROOM) else _stacked_rows


def _paired_rows(entries: list[_Entry]) -> list[_Row]:
    rows: list[_Row] = [("", ("FILE", "", "", "", "|", "MODEL", "", "", ""), "bold")]
    rows.append(("  key", (*_HEADINGS, "|", *_HEADINGS), "bold"))
    for entry in entries:
        model = _cells(entry.model) if entry.concerns_the_model else _BLANK
        rows += _rows_for(entry, (*_cells(entry.file), "|", *model))
    return rows


def _stacked_rows(entries: list[_Entry]) -> list[_Row]:
    """Put the model under the file, where the two do not fit side by side."""
    rows: list[_Row] = [("  key", ("in", *_HEADINGS), "bold")]
    for entry in entries:
        file, model = _cells(entry.file), _cells(entry.model)
        if file == model or not entry.concerns_the_model:
            rows += _rows_for(entry, ("both" if file == model else "file", *file))
        else:
            rows += _rows_for(entry, ("file", *file), ("model", *model))
    return rows
