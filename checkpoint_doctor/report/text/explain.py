"""Rule pages for the terminal."""

from collections.abc import Mapping, Sequence

from checkpoint_doctor.report.text.page import Page
from checkpoint_doctor.rules.interface import Rule


def _command(rules: Sequence[Rule]) -> str:
    if all(rule.series for rule in rules):
        return "ckpt-doctor timeline FOLDER"
    needs_model = any(rule.needs_model or rule.name == "expanded" for rule in rules)
    return "ckpt-doctor inspect PATH" + (" --model file.py:Net" if needs_model else "")


def render_rule(rule: Rule, width: int) -> Page:
    page = Page(width)
    page.paragraph(f"{rule.name}: {rule.summary}", style="bold")
    for heading, text in rule.sections:
        page.gap()
        page.add((heading, "bold"))
        if text is rule.example and rule.example_is_code:
            for line in text.splitlines():
                page.add("  ", (line, "cyan"))
        else:
            page.paragraph(text, "  ")
    page.gap()
    page.add("To look for it: ", (_command([rule]), "bold"))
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


def render_likely_rules(rules: Sequence[Rule], width: int) -> Page:
    page = Page(width)
    page.add("That error usually means:")
    for rule in rules:
        page.gap()
        page.paragraph(f"{rule.name}: {rule.summary}", style="bold")
        page.paragraph(rule.what, "  ")
        page.paragraph(rule.repair, ("  repair: ", "green"))
    page.gap()
    page.add("To be sure, run: ", (_command(rules), "bold"))
    return page
