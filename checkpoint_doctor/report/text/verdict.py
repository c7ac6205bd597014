"""The last line of a report, with the command to run next."""

from checkpoint_doctor.core.findings import Safety, Severity, Side
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.shell import command_text
from checkpoint_doctor.core.text import count_text, list_text, percent_text, size_text
from checkpoint_doctor.report.text.findings import STYLES, problems, tally
from checkpoint_doctor.report.text.page import Page

_FITS = {
    True: "It fits the model.",
    False: "It does not fit the model.",
    None: "Whether it fits the model is not known.",
}
_ONLY_REFUSED = (
    " The file is intact. Change it only if your loader refuses its objects; for any other "
    "failure, put `ckpt-doctor run --` in front of your command."
)


def add_verdict(page: Page, verdict: str, file: FileReport) -> None:
    worst = problems(file.findings)[:1]
    is_unproved = any(repair.safety is Safety.UNSAFE for repair in file.repairs)
    style = STYLES[worst[0].severity] if worst else "bold yellow" if is_unproved else "bold green"
    command = command_text(file.next or ())
    page.gap()
    if command and len(verdict) + len(command) + 7 <= page.width:
        page.add((verdict, style), " Next: ", (command, "bold"))
        return
    page.paragraph(verdict, style=style)
    if command:
        # Never wrapped, so that it can be pasted.
        page.add("Next: ", (command, "bold"))


def inspect_verdict(file: FileReport, with_model: bool) -> str:
    counted = tally(file.findings, file.suppressed)
    fit = f" {_FITS[file.fits]}" if with_model or file.model else ""
    if found := problems(file.findings):
        is_only_refused = all(
            (f.rule, f.severity, f.repair) == ("needs-unsafe-load", Severity.WARNING, None)
            for f in found
        )
        return f"Found {counted}.{fit}{_ONLY_REFUSED if is_only_refused else ''}"
    if file.suppressed:
        return f"Nothing to report: {counted}.{fit}"
    if file.is_piece:
        return f"Only a piece, with no fault in it: {counted}.{fit}"
    read = "Healthy" if file.values_read or not file.tensors else "Healthy in structure"
    if file.fits:
        return f"{read}, and it fits the model: {counted}."
    if file.tensors and not fit:
        fit = " Add --model to check that it fits a model."
    return f"{read}: {counted}.{fit}"


def fix_verdict(file: FileReport, dry_run: bool) -> str:
    remaining, costs = problems(file.findings), _costs(file)
    left = ""
    if file.findings or file.suppressed:
        left = f" Left: {tally(file.findings, file.suppressed)}."
    if any(finding.side is Side.MODEL for finding in remaining):
        left += " The model must change; no checkpoint can mend that."
    elif any(finding.repair is Safety.UNSAFE for finding in remaining):
        left += " --unsafe would go on, by a guess or with a loss."
    if file.output is None and not dry_run:
        return f"Not fixed.{left}"
    if file.output is None:
        planned = f"Dry run: {count_text(len(file.repairs), 'change')} planned, nothing written."
        return f"{planned} It would end with {costs}.{left}" if costs else planned + left
    if not file.repairs:
        done = (
            "the file is as it was"
            if file.output == file.path
            else f"{file.output} is a verified copy"
        )
        return f"{'Not fixed' if remaining else 'Nothing to repair'}: {done}.{left}"
    written = f"wrote and verified {file.output} ({file.format}, {size_text(file.size_bytes)})"
    if not costs:
        return f"{'Partly fixed' if remaining else 'Fixed'}: {written}.{left}"
    outcome = {True: "It loads", False: "It does not load", None: "Done"}[file.fits]
    return f"{outcome}, with {costs}: {written}.{left}"


def _costs(file: FileReport) -> str:
    """Say what keeps a result from being called fixed."""
    losses = [repair for repair in file.repairs if repair.grade == "loss"]
    steps = [step for repair in losses for step in repair.steps]
    dropped = sum(len(step.sources) for step in steps if step.action == "drop")
    changed = sum(
        len(r.keys) for r in losses if all(s.action in ("compute", "cast") for s in r.steps)
    )
    costs = []
    if losses and file.untrained_share is not None:
        costs.append(f"{percent_text(file.untrained_share)} untrained")
    if dropped:
        costs.append(f"{count_text(dropped, 'tensor')} dropped")
    if changed:
        costs.append(f"the values of {count_text(changed, 'tensor')} changed")
    if losses and not costs:
        costs.append("a loss")
    if any(repair.grade == "guess" for repair in file.repairs):
        costs.append("a guess that nothing has proved")
    return list_text(costs, 9)
