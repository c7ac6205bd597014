"""A rule's page in Markdown, for SARIF and docs/rules.md."""

from checkpoint_doctor.rules.interface import Rule
from checkpoint_doctor.rules.pages import FENCE, HEADINGS, rule_page


def rule_markdown(rule: Rule) -> str:
    parts = [f"{rule.summary}.{' Needs `--model`.' if rule.needs_model else ''}"]
    for heading, text in zip(HEADINGS, rule_page(rule.name), strict=True):
        parts.append(text if text.startswith(FENCE) else f"**{heading}.** {text}")
    return "\n\n".join(parts)
