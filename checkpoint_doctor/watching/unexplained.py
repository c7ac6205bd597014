"""What is said of an error that no rule explains: what `explain` knows of its text."""

import traceback
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.probe.hooks.events import WatchedCall
from checkpoint_doctor.rules.fit.load_failure import LoadRaised
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.tracebacks.answer import Answer, Blame, Context
from checkpoint_doctor.tracebacks.known.registry import known_answer
from checkpoint_doctor.watching.event import Event, is_installed
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.observed import Failure

_SIDES = {Blame.FILE: Side.FILE, Blame.LOADING: Side.MODEL}


def _items(answer: Answer) -> Iterator[Item]:
    side = _SIDES.get(answer.blame, Side.PAIR) if answer.blame else Side.PAIR
    for facts in answer.facts:
        rule = next((name for name in answer.rules if name in facts.rules), "load-failure")
        yield Item(rule, Diagnosis(Severity.ERROR, side, (), facts=facts))


def unexplained(event: Event[WatchedCall], loader: str) -> Item:
    """Report a failed load. If the file were at fault, its rules would have said so."""
    text = without_credentials(" ".join(event.error.split()))
    answer = known_answer(text)
    if answer and answer.blame in (Blame.LOADING, Blame.ENVIRONMENT, Blame.PAIRING):
        return next(_items(answer)).at(event.site)
    facts = LoadRaised(error=shorten(text, 400), loader=loader)
    found = Diagnosis(Severity.ERROR, Side.PAIR, (), facts=facts)
    return Item("load-failure", found).at(event.site)


def with_a_cause(event: Event[WatchedCall], items: list[Item], loader: str) -> list[Item]:
    """Add the error of a failed load, unless a finding explains it."""
    is_explained = any(item.diagnosis.severity is Severity.ERROR for item in items)
    return items if is_explained else [unexplained(event, loader), *items]


def uncaught(failure: Failure, *, has_loaded: bool) -> list[Item]:
    """Explain an error that ended the program, if it is known to concern a checkpoint."""
    from checkpoint_doctor.tracebacks.diagnose import diagnose

    frames = [(line.path, line.line, "f", None) for line in reversed(failure.lines)]
    stack = "".join(traceback.StackSummary.from_list(frames).format())
    error = f"{failure.kind}: {without_credentials(failure.text)}"
    found = diagnose(f"Traceback (most recent call last):\n{stack}{error}")
    if found is None or found.answer.context is Context.ANY_DATA:
        return []
    if found.answer.context is Context.ANY_PROGRAM and not has_loaded:
        return []
    users = [line for line in failure.lines if not is_installed(line.path)]
    return [item.at(*users[:1]) for item in _items(found.answer)]
