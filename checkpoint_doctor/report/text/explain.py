"""Rule pages and explained errors for the terminal."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.pages import FENCE, HEADINGS, rule_page
from checkpoint_doctor.tracebacks.answer import RUN, ErrorSite, Explanation


def _command(rules: Sequence[Rule]) -> str:
    if all(rule.series for rule in rules):
        return "ckpt-doctor timeline FOLDER"
    needs_model = any(rule.needs_model or rule.name == "expanded" for rule in rules)
    return "ckpt-doctor inspect PATH" + (" --model file.py:Net" if needs_model else "")


def render_rule(rule: Rule, width: int) -> Page:
    page = Page(width)
    page.paragraph(f"{rule.name}: {rule.summary}", style="bold")
    for heading, text in zip(HEADINGS, rule_page(rule.name), strict=True):
        page.gap()
        page.add((heading, "bold"))
        if text.startswith(FENCE):
            for line in text.splitlines()[1:-1]:
                page.add("  ", (line, "cyan"))
        else:
            page.paragraph(text, "  ")
    page.gap()
    page.add("To look for it: ", (rule.command or _command([rule]), "bold"))
    return page


def render_rule_list(groups: Mapping[str, Sequence[Rule]], width: int) -> Page:
    page = Page(width)
    column = max(len(rule.name) for rules in groups.values() for rule in rules) + 2
    for title, rules in groups.items():
        page.gap()
        page.add((title, "bold"))
        for rule in rules:
            page.paragraph(rule.summary, (f"  {rule.name:<{column}}", "cyan"))
    page.gap()
    page.paragraph("`ckpt-doctor explain RULE` shows one rule. It also takes a pasted error.")
    return page


def render_likely_rule(rule: Rule, width: int) -> Page:
    page = Page(width)
    page.add("That error usually means:")
    page.gap()
    page.paragraph(f"{rule.name}: {rule.summary}", style="bold")
    texts = rule_page(rule.name)
    page.paragraph(texts.what, "  ")
    page.paragraph(texts.repair, ("  repair: ", "green"))
    page.gap()
    page.add("To be sure, run: ", (_command([rule]), "bold"))
    return page


def render_explanation(explanation: Explanation, rules: Mapping[str, Rule], width: int) -> Page:
    page, answer, origin = Page(width), explanation.answer, explanation.origin
    cause, cure = answer.words()
    if answer.blame is None:
        cause = cause or "It can be a symptom of what these rules look for."
        page.paragraph(f"I cannot tell the cause from this text. {cause}", style="bold")
    else:
        page.paragraph(cause, style="bold")
        page.paragraph(answer.blame.value, "  fault: ")
    if origin.location:
        page.paragraph(origin.location + (f": `{origin.code}`" if origin.code else ""), "  where: ")
    for note in explanation.notes:
        page.paragraph(note, "  read:  ")
    page.paragraph(cure, ("  try:   ", "green"))
    page.gap()
    named = [rules[name] for name in answer.rules]
    for rule in named:
        page.paragraph(f"{rule.name}: {rule.summary}", hang="  ")
    if named and not answer.command.startswith("ckpt-doctor inspect"):
        page.add("To check the file: ", _filled(_command(named), origin))
    if answer.command:
        page.add("Next: ", (_filled(answer.command, origin), "bold"))
    if answer.command == RUN:
        page.add("      with the arguments that you gave it")
    if not page.lines[-1]:
        page.lines.pop()
    return page


def _filled(command: str, origin: ErrorSite) -> str:
    """Put in the paths that the traceback shows."""
    # It takes either kind of slash.
    path = PureWindowsPath(origin.checkpoint or "model.pt")
    known = {
        "PATH": origin.checkpoint,
        "FIXED": f"{path.stem}.fixed{path.suffix}",
        "PROGRAM": origin.program,
    }
    pattern = rf"(?<= )({'|'.join(known)})(?= |$)"
    return re.sub(pattern, lambda found: shlex.quote(known[found[0]] or found[0]), command)
