"""The report of `cure`: the fault in a line or two, and then what to do."""

from collections import Counter
from collections.abc import Sequence

from checkpoint_doctor.core.results.cure import OWN_DIFF, Cure, CureReport
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.report.text.findings import problems
from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.report.text.run import add_program_findings

_MOST_SHOWN = 5
_NO_EVIDENCE = (
    "nothing here shows which is right. A better figure would: name one that the program prints "
    "with --lower or --higher."
)


def render_cure(report: CureReport, command: Sequence[str], width: int) -> Page:
    page = Page(width)
    is_faulty = bool(problems(report.findings))
    if report.cures:
        for finding in problems(report.findings)[:1]:
            where = "".join(f"{at}: " for at in finding.locations[:1])
            page.paragraph(f"{where}{finding.message}", style="red")
        _add_cure(page, report, report.cures[0])
    elif is_faulty:
        add_program_findings(page, report, only_problems=True)
        page.gap()
        page.add(("No cure was found.", "bold red"))
        if any(trial.suspect == OWN_DIFF for trial in report.trials):
            _add_own_diff(page, report)
        else:
            _add_failure(page, report, command)
    else:
        page.paragraph(f"No fault was found. {report.reached}", style="bold green")
        page.paragraph(report.files[-1].notes[0])
        if report.figure is not None:
            page.paragraph(f"The figure is {report.figure:g}.")
        _add_own_diff(page, report)
    changed = " ".join(report.applied or ()) or "Nothing in your folder was changed."
    tried = f"Tried {count_text(len(report.trials), 'change')} in {report.seconds:.0f} s."
    if report.untried:
        tried += f" The budget left {report.untried} untried: raise it with --budget."
    page.gap()
    page.paragraph(f"{tried} {changed}", style="dim")
    return page


def _shown(words: Sequence[str]) -> str:
    return without_credentials(command_text(words))


def _add_cure(page: Page, report: CureReport, cure: Cure) -> None:
    page.gap()
    # Never wrapped, so that it can be pasted.
    page.add(("Cure: ", "bold green"), (_shown(cure.command), "bold"))
    for change in cure.changes:
        page.paragraph(change, "  - ")
    page.paragraph(f"{cure.reached} {cure.evidence}", "  ")
    for rival in report.rivals[:_MOST_SHOWN]:
        page.paragraph(f"Also runs, with another file: {list_text(rival.changes)}.", "  ")
    if cure.changes_files and report.applied is None:
        page.paragraph("Add --apply to make these changes, or --patch FILE to see the edits.", "  ")


def _add_own_diff(page: Page, report: CureReport) -> None:
    for trial in (trial for trial in report.trials if trial.suspect == OWN_DIFF):
        text = f"Your diff: {trial.outcome}. {trial.error or ''}"
        if trial.outcome == "passed" and trial.figure is not None:
            text += f"The figure is {trial.figure:g} with it, which shows no sure gain."
        elif trial.outcome == "passed" and report.rivals:
            text += f"The model gives other outputs with it, and {_NO_EVIDENCE}"
        elif trial.outcome == "passed":
            text += "The model's first outputs are the same with it."
        page.paragraph(f"{text.rstrip()} --apply applies only a cure.", "  ")


def _add_failure(page: Page, report: CureReport, command: Sequence[str]) -> None:
    for rival in report.rivals[:_MOST_SHOWN]:
        page.paragraph(f"{list_text(rival.changes)}: {rival.evidence}", "  - ")
    if any(rival.evidence == "passed" for rival in report.rivals):
        page.paragraph(f"These give different outputs, and {_NO_EVIDENCE}", "  ")
    outcomes = Counter((trial.suspect, trial.outcome) for trial in report.trials)
    for suspect in dict.fromkeys(suspect for suspect, _ in outcomes):
        counts = (f"{n} {outcome}" for (name, outcome), n in outcomes.items() if name == suspect)
        page.paragraph(", ".join(counts), f"  {suspect}: ", "dim")
    further = [trial for trial in report.trials if trial.outcome == "got further"]
    for trial in further[-1:]:
        ending = f", to {trial.error}" if trial.error else ""
        page.paragraph(f"This got further{ending}: {list_text(trial.changes)}.", "  ")
    page.add("To have a diff of your own judged:")
    page.add((_shown(["ckpt-doctor", "cure", "--try", "mine.diff", "--", *command]), "bold"))
