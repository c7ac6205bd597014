"""What only a trial's hooks tell."""

from checkpoint_doctor.diagnosis.screening import is_harmless
from checkpoint_doctor.probe.hooks.trial.events import (
    Called,
    ParsedOptions,
    Progress,
    Scored,
    Unpickles,
)
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.journal import Journal


def options(journal: Journal, event: Event[ParsedOptions]) -> None:
    journal.observed.parsers.append(event.data)


def called(journal: Journal, event: Event[Called]) -> None:
    calls = journal.observed.first_calls.setdefault(event.process, [])
    calls.append(event.data)


def scored(journal: Journal, event: Event[Scored]) -> None:
    journal.observed.losses.append(event.data["loss"])


def progress(journal: Journal, event: Event[Progress]) -> None:
    facts, seen = event.data, journal.observed
    seen.calls, seen.steps = max(seen.calls, facts["calls"]), max(seen.steps, facts["steps"])
    seen.sources |= dict.fromkeys(map(shown, facts["sources"]))
    seen.opened |= dict.fromkeys(map(shown, facts["opened"]))
    seen.libraries |= dict.fromkeys(facts["libraries"])
    seen.has_shown_enough |= facts["has_shown_enough"]


def unpickles(journal: Journal, event: Event[Unpickles]) -> bool:
    facts, seen, screen = event.data, journal.observed, journal.screen
    path = shown(facts["path"])
    if screen is None or path in screen.trusted or path in seen.saved:
        seen.unpickled.update([path] if facts["is_unsafe"] else [])
    elif not is_harmless(path, screen.names):
        seen.refused = path
    return seen.refused is None
