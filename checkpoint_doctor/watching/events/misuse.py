"""Errors that come after a file was read, of what it holds."""

import linecache
import re

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.rules.program import other_contents, pickled_class
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.journal import Item, Journal

_LINES_AHEAD = 12


def misuse(journal: Journal, event: Event) -> None:
    facts, rule = event.facts, other_contents.RULE
    if "layer" in facts:
        rule = pickled_class.RULE
        names = ("layer", "attribute", "default", "library")
        found = pickled_class.outdated(*(facts[name] for name in names))
    elif "key" in facts:
        code = linecache.getline(*event["stack"][0]).lower()
        is_for_weights = "load_state_dict" in code and not any(
            word in code for word in ("optim", "sched", "scaler")
        )
        others = _other_entries(location(event["stack"][0]), event["key"])
        found = other_contents.of_another_model(
            event["contents"], event["key"], event["wanted"] or ()
        ) or other_contents.of_key(
            event["contents"], event["at"], event["key"], is_for_weights, others
        )
    else:
        use = facts.get("use", "load_state_dict does not take")
        found = other_contents.of_use(event["contents"], event["at"], use)
    failing = [location(event["stack"][0])] if "key" in facts else []
    journal.add(event, [Item(rule.name, found).at(event.site, *failing)])


def _other_entries(at: Location, key: str) -> list[str]:
    """Return the entries that the next lines read from the same dict."""
    holder = re.search(
        rf"""(\w+)\[["']{re.escape(key)}["']\]""", linecache.getline(at.path, at.line)
    )
    code = "".join(linecache.getlines(at.path)[at.line : at.line + _LINES_AHEAD])
    found = re.findall(rf"""\b{holder[1]}\[["'](\w+)["']\]""", code) if holder else ()
    return [other for other in dict.fromkeys(found) if other != key]
