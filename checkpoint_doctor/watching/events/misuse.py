"""Errors that come after a file was read, of what it holds."""

from checkpoint_doctor.rules.program import other_contents, pickled_class
from checkpoint_doctor.watching.entries import reading_at
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal


def misuse(journal: Journal, event: Event) -> None:
    facts, rule = event.facts, other_contents.RULE
    if "layer" in facts:
        rule = pickled_class.RULE
        names = ("layer", "attribute", "default", "library")
        found = pickled_class.outdated(*(facts[name] for name in names))
    elif "key" in facts:
        contents, at, key = event["contents"], event["at"], event["key"]
        reading = reading_at(
            location(event["stack"][0]), key, contents[at]["keys"], event["folder"]
        )
        foreign = other_contents.of_another_model(contents, key, event["wanted"] or ())
        found = foreign or other_contents.of_key(contents, at, reading)
    else:
        use = facts.get("use", "load_state_dict does not take")
        found = other_contents.of_use(event["contents"], event["at"], use)
    failing = [location(event["stack"][0])] if "key" in facts else []
    journal.add(event, [Item(rule.name, found).at(event.site, *failing)])
