"""What the first call of a loaded model shows. None of it matters in a program that trains."""

from checkpoint_doctor.rules.program import training_mode
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal


def _unless_it_trains(journal: Journal, event: Event, item: Item) -> None:
    """A program may score its model once before it makes the optimizer."""
    journal.add(event, lambda: [] if journal.counts["optimizer"] else [item.at(event.site)])


def mode(journal: Journal, event: Event) -> None:
    found = training_mode.diagnosis(event["kinds"], without_gradients=event["infers"])
    _unless_it_trains(journal, event, Item(training_mode.RULE.name, found))
