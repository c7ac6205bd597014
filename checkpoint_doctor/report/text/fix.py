"""The report of `fix`."""

from collections.abc import Iterator

from checkpoint_doctor.core.keys import number_ranges
from checkpoint_doctor.core.patterns import Family, families
from checkpoint_doctor.core.results.files import AppliedRepair, FileReport, StepInfo
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.report.text.findings import add_findings, add_notes, keys_text
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.verdict import add_verdict, fix_verdict

_INDENT = " " * 10
_MOST_SAFE_LINES = 8
# A longer one, such as that of a merge, is left to --all.
_LONGEST_SAFE_FORMULA = 200


def render_fix(file: FileReport, width: int, dry_run: bool, everything: bool = False) -> Page:
    page = Page(width)
    page.add(
        (file.path + (f" -> {file.output}" if file.output not in (None, file.path) else ""), "bold")
    )
    for repair in file.repairs:
        word = repair.grade if repair.grade != "safe" else "plan" if dry_run else "done"
        label = (f"  {word:<8}", "green" if repair.grade == "safe" else "bold yellow")
        page.paragraph(f"{repair.rule}: {repair.action}" if repair.rule else repair.action, label)
        for line in _details(repair, everything):
            page.paragraph(line, _INDENT, "cyan", hang="  ")
    add_findings(page, file.findings, everything)
    add_notes(page, file.notes)
    add_verdict(page, fix_verdict(file, dry_run), file)
    return page


def _details(repair: AppliedRepair, everything: bool) -> list[str]:
    rows = [row for step in repair.steps for row in _rows(step)]
    is_safe = repair.grade == "safe"
    tells_more = any(step.formulas or step.action == "rename" for step in repair.steps)
    tells_more &= all(len(text) <= _LONGEST_SAFE_FORMULA for _, text in rows)
    if not rows or (is_safe and not (tells_more or everything)):
        return [keys_text(repair.keys, everything or not is_safe)]
    if everything:
        return ["".join(row) for row in rows]
    lines = list(map(_line, families(rows)))
    # What was guessed or lost is never cut short.
    if is_safe and len(lines) > _MOST_SAFE_LINES:
        hidden = count_text(len(lines) - _MOST_SAFE_LINES + 1, "more line")
        return [*lines[: _MOST_SAFE_LINES - 1], f"... and {hidden}; --all lists every step"]
    return lines


def _rows(step: StepInfo) -> Iterator[tuple[str, str]]:
    """Yield a key, and what becomes of it or makes it."""
    if step.formulas:
        yield from (
            (key, f" = {text}") for key, text in zip(step.targets, step.formulas, strict=True)
        )
        return
    for old, new in zip(step.sources, step.targets or step.sources, strict=False):
        yield old or "(the tensor)", f" -> {new}" if new != old else ""


def _line(family: Family) -> str:
    ranges = ", ".join(f"{letter} in {number_ranges(n)}" for letter, n in family.numbers.items())
    return "".join(family.patterns) + (f"  ({len(family.members):,}: {ranges})" if ranges else "")
