"""What the first call of a loaded model shows. None of it matters in a program that trains."""

from checkpoint_doctor.rules.program import discarded_weights, training_mode
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.journal import Item, Journal


def _unless_it_trains(journal: Journal, event: Event, item: Item) -> None:
    """A program may score its model once before it makes the optimizer."""
    journal.add(event, lambda: [] if journal.counts["optimizer"] else [item.at(event.site)])


def mode(journal: Journal, event: Event) -> None:
    found = training_mode.diagnosis(event["kinds"], without_gradients=event["infers"])
    _unless_it_trains(journal, event, Item(training_mode.RULE.name, found))


def discarded(journal: Journal, event: Event) -> None:
    found = discarded_weights.diagnosis(event["name"])
    _unless_it_trains(journal, event, Item(discarded_weights.RULE.name, found))
