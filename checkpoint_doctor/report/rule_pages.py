"""Rule pages in Markdown, for docs/rules.md and for SARIF."""

import inspect
import re
from collections.abc import Mapping, Sequence

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.pages import FENCE, HEADINGS, rule_page

_INTRODUCTION = """\
# Rules

<!-- Made from the rules' own files by scripts/make_docs.py. Edit those, not this. -->

`ckpt-doctor explain RULE` shows the same pages in a terminal.

| Severity | Meaning |
|---|---|
| error | Loading fails, or gives wrong values. |
| warning | An ordinary next step fails, or space is wasted. |
| info | Worth knowing, and harmless. |

A finding's side says who must change: the `file`, the `model`, or the `pair` when each is fine
alone. A safe repair keeps every value that the model uses. An unsafe one guesses or loses
something, and needs `fix --unsafe`.

Under **Facts** is what a rule measures: each `kind` that a finding's `facts` can have in the JSON
report, with its fields.
"""


def rule_markdown(rule: Rule) -> str:
    parts = [f"{rule.summary}.{' Needs `--model`.' if rule.needs_model else ''}"]
    for heading, text in zip(HEADINGS, rule_page(rule.name), strict=True):
        parts.append(text if text.startswith(FENCE) else f"**{heading}.** {text}")
    return "\n\n".join(parts)


def _facts_markdown(kind: type[Facts]) -> str:
    types = {
        name: re.sub(r"(\w+\.)+(?=\w)", "", inspect.formatannotation(annotation)).replace("'", "")
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
    }
    fields = ", ".join(f"`{name}: {types[name]}`" for name in kind.fields())
    summary = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
    return f"- `{kind.kind()}`: {summary} {fields}".rstrip()


def rules_markdown(groups: Mapping[str, Sequence[Rule]], kinds: Sequence[type[Facts]]) -> str:
    lines = [_INTRODUCTION, "| Group | Rules |", "|---|---|"]
    lines += [
        f"| {title} | {', '.join(f'[{r.name}](#{r.name})' for r in rules)} |"
        for title, rules in groups.items()
    ]
    for title, rules in groups.items():
        lines.append(f"\n## {title}")
        for rule in rules:
            lines.append(f"\n### {rule.name}\n\n{rule_markdown(rule)}")
            if reported := [kind for kind in kinds if rule.name in kind.rules]:
                lines += ["\n**Facts.**\n", *map(_facts_markdown, reported)]
    return "\n".join(lines) + "\n"
