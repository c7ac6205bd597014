"""The report of `inspect`."""

from collections import Counter

from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.text import count_text, list_text, shorten, size_text
from checkpoint_doctor.report.text.findings import add_findings, add_notes
from checkpoint_doctor.report.text.long_keys import elided
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.statistics import add_statistics
from checkpoint_doctor.report.text.table import add_table
from checkpoint_doctor.report.text.verdict import add_verdict, inspect_verdict

_MOST_EXTRAS = 12
_MOST_OPTIMIZERS = 4


def render_inspect(
    file: FileReport, width: int, everything: bool = False, with_model: bool = False
) -> Page:
    page = Page(width)
    page.add((file.path, "bold"))
    if file.findings:
        add_findings(page, file.findings, everything)
        page.gap()
    _add_summary(page, file, everything)
    add_table(page, file, everything)
    add_statistics(page, file, everything)
    add_notes(page, file.notes)
    add_verdict(page, inspect_verdict(file, with_model), file)
    return page


def _add_summary(page: Page, file: FileReport, everything: bool) -> None:
    def row(label: str, text: str) -> None:
        page.paragraph(text, (f"  {label:<10}", "dim"), hang="  ")

    row("format", f"{file.format}, {size_text(file.size_bytes)}")
    if file.tensors:
        parameters = f", with {count_text(file.parameter_count, 'parameter')}"
        row("tensors", f"{file.tensor_count:,}{parameters if file.parameter_count else ''}")
        sizes: Counter[str] = Counter()
        for tensor in file.tensors:
            sizes[tensor.dtype] += 0 if tensor.tied_to else tensor.size_bytes
        row(
            "dtypes", ", ".join(f"{dtype} {size_text(size)}" for dtype, size in sizes.most_common())
        )
    row("model", file.model or "")
    # Each rank may have an optimizer like the others'.
    alike: dict[tuple[str | None, int], list[str]] = {}
    for optimizer in file.optimizers:
        alike.setdefault((optimizer.kind, optimizer.parameter_count), []).append(optimizer.path)
    for (kind, count), paths in list(alike.items())[: None if everything else _MOST_OPTIMIZERS]:
        where = list_text(paths, 2) if len(paths) < 3 else count_text(len(paths), "place")
        over = f"over {count_text(count, 'tensor')}" + (f", in {where}" if where else "")
        row("optimizer", f"{kind or 'of an unknown kind'}, {over}")
    row("beside it", list_text(file.side_files, len(file.side_files) if everything else 8))
    for label, entries in (("also", file.extras), ("metadata", file.metadata)):
        # Short entries first: an epoch says more than the start of a long table.
        chosen = set(sorted(entries, key=lambda key: key.count("/"))[:_MOST_EXTRAS])
        lines = [
            f"{key if everything else elided(key, page.width - 20)}: {text}" if key else text
            for key, text in entries.items()
            if everything or key in chosen
        ]
        for number, line in enumerate(lines):
            row(
                "" if number else label,
                line if everything else shorten(line, 2 * (page.width - 20)),
            )
        if len(entries) > len(lines):
            row("", f"... and {len(entries) - len(lines):,} more")
