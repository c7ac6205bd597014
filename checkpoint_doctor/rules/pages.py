"""A rule's page: Markdown in a group's folder, named as the rule, and read only to be shown."""

import re
from pathlib import Path
from typing import NamedTuple

HEADINGS = ("What it is", "What happens", "Example", "Repair")
FENCE = "```"


class RulePage(NamedTuple):
    """The text under each heading: one line of prose, or a fenced block of code."""

    what: str
    consequence: str
    example: str
    repair: str


def rule_page(name: str) -> RulePage:
    (path,) = Path(__file__).parent.glob(f"*/{name.replace('-', '_')}.md")
    parts = re.split(r"^## (.*)", path.read_text(encoding="utf-8"), flags=re.M)
    sections = dict(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True))
    texts = (sections[heading] for heading in HEADINGS)
    return RulePage(*(t if t.startswith(FENCE) else t.replace("\n", " ") for t in texts))
