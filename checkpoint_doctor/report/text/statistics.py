"""The tables of `inspect --stats`."""

from collections import Counter
from collections.abc import Sequence

from checkpoint_doctor.core.keys import module_of
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import count_text, size_text
from checkpoint_doctor.report.text.page import Page

BLOCKS = "▁▂▃▄▅▆▇█"
# For terminals that cannot show the blocks.
ASCII_BLOCKS = "_.:-=+*#"
_MOST_ROWS = 40
_BAR_CELLS = 30


def _sparkline(counts: Sequence[int]) -> str:
    return "".join(BLOCKS[-(-count * (len(BLOCKS) - 1) // max(counts))] for count in counts)


def add_statistics(page: Page, file: FileReport, everything: bool) -> None:
    described = [(t.key, t.statistics) for t in file.tensors if t.statistics is not None]
    if not described:
        return
    most = None if everything else _MOST_ROWS
    rows = [("  key", ["min", "max", "mean", "std", "zeros", "spread"], "bold")]
    for key, found in described[:most]:
        numbers = [f"{n:.3g}" for n in (found.minimum, found.maximum, found.mean, found.deviation)]
        rows.append(
            (f"  {key}", [*numbers, f"{found.zero_share:.0%}", _sparkline(found.histogram)], "")
        )
    page.gap()
    page.table(rows)
    if hidden := len(described) - len(rows) + 1:
        page.add((f"  ... and {count_text(hidden, 'more tensor')}; --all lists every one", "dim"))
    sizes: Counter[str] = Counter()
    for tensor in file.tensors:
        sizes[module_of(tensor.key, fold_layers=True)] += 0 if tensor.tied_to else tensor.size_bytes
    largest = max(sizes.values()) or 1
    bars = [
        (f"  {name}", [size_text(size), BLOCKS[-1] * -(-size * _BAR_CELLS // largest)], "")
        for name, size in sizes.most_common(most)
    ]
    page.gap()
    page.table([("  module", ["size", ""], "bold"), *bars])
