"""What a witness has measured, as a finding of the rule that its facts name."""

from functools import cache

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.probe.hooks.witnesses.interface import Testimony
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.witnessed import Witnessed
from checkpoint_doctor.rules.registry import GROUPS
from checkpoint_doctor.watching.event import Event, is_installed, location, site_of
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal


@cache
def _kinds() -> dict[str, type[Witnessed]]:
    # Asking for the rules imports their files, which define the facts.
    names = {rule.name for rule in (*GROUPS["A running program"], *GROUPS["Running the model"])}
    return {kind.kind(): kind for kind in Witnessed.__subclasses__() if kind.rules[0] in names}


def testimony(journal: Journal, event: Event[Testimony]) -> None:
    told = event.data
    kind = _kinds()[told["facts"]]
    if told["fields"].keys() != set(kind.fields()):
        raise TypeError(f"{kind.__name__} has the fields {kind.fields()}")
    facts = kind(**told["fields"])
    lines = [event.site, *map(site_of, told["others"])]
    if facts.is_meant([*event.lines[:1], *(at for at in event.lines if not is_installed(at.path))]):
        return
    item = Item(facts.rules[0], Diagnosis(facts.severity(), Side.MODEL, (), facts=facts)).at(*lines)
    stacks = (told["stack"], *told["others"])
    journal.observed.witnessed[facts.kind()] = [tuple(map(location, stack)) for stack in stacks]
    journal.record(event, lambda: [] if told["unless_it_trains"] and journal.trains else [item])
