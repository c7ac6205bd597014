"""What is said of a failed load that no rule explains."""

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.tracebacks.answer import Fault
from checkpoint_doctor.tracebacks.known.registry import known_answer
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.item import Item

_SIDES = {Fault.LOADING: Side.MODEL, Fault.ENVIRONMENT: Side.PAIR, Fault.PAIRING: Side.PAIR}


def _by_its_wording(event: Event) -> Item | None:
    """Return what `explain` would say of an error, if its text decides the cause."""
    answer = known_answer(event["text"])
    if answer is None or answer.fault not in _SIDES:
        return None
    found = Diagnosis(Severity.ERROR, _SIDES[answer.fault], (), answer.cause, answer.cure)
    return Item("load-failure", found).at(event.site)


def unexplained(event: Event, loader: str) -> Item:
    if known := _by_its_wording(event):
        return known
    text = shorten(without_credentials(" ".join(event["text"].split())), 400)
    message = f"{loader} failed, and no rule explains why: {text}"
    return Item("load-failure", Diagnosis(Severity.ERROR, Side.PAIR, (), message, "")).at(
        event.site
    )
