"""Rule pages in Markdown, for docs/rules.md and for SARIF."""

from collections.abc import Mapping, Sequence

from checkpoint_doctor.rules.interface import Rule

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
"""


def rule_markdown(rule: Rule) -> str:
    parts = [f"{rule.summary}.{' Needs `--model`.' if rule.needs_model else ''}"]
    for heading, text in rule.sections:
        is_code = text is rule.example and rule.example_is_code
        parts.append(f"```\n{text}\n```" if is_code else f"**{heading}.** {text}")
    return "\n\n".join(parts)


def rules_markdown(groups: Mapping[str, Sequence[Rule]]) -> str:
    lines = [_INTRODUCTION, "| Group | Rules |", "|---|---|"]
    lines += [
        f"| {title} | {', '.join(f'[{r.name}](#{r.name})' for r in rules)} |"
        for title, rules in groups.items()
    ]
    for title, rules in groups.items():
        lines += [
            f"\n## {title}",
            *(f"\n### {rule.name}\n\n{rule_markdown(rule)}" for rule in rules),
        ]
    return "\n".join(lines) + "\n"
