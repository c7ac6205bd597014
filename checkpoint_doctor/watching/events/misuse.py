"""Errors that come after a file was read, of what it holds."""

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.probe.hooks.events import Misuse, OutdatedLayer
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.other_contents import facts_of
from checkpoint_doctor.rules.program.pickled_class import LayerLacks
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal


def misuse(journal: Journal, event: Event[Misuse]) -> None:
    found = Diagnosis(Severity.ERROR, Side.PAIR, (), facts_of(event.data))
    failing = () if event.data["key"] is None else event.lines[:1]
    journal.add(event, [Item("other-contents", found).at(event.site, *failing)])


def outdated_layer(journal: Journal, event: Event[OutdatedLayer]) -> None:
    facts = LayerLacks(
        layer=event.data["layer"],
        attribute=event.data["attribute"],
        default=event.data["default"],
        library=event.data["library"],
    )
    found = Diagnosis(Severity.ERROR, Side.PAIR, (), facts)
    journal.add(event, [Item("pickled-class", found).at(event.site)])
