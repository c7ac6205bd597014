"""Failures that a tensor's layout or device causes, with the line that made the tensor so."""

from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.patching import cures
from checkpoint_doctor.patching.aliases import may_be_written
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.patching.devices import available_device
from checkpoint_doctor.patching.syntax import read_source
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program import missing_device, shared_tensors
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.origin import Origin, origin_of


def from_a_worker(journal: Journal, event: Event) -> None:
    journal.origins[event["origin"]] = None


def _story(event: Event, origin: Origin | None) -> str:
    shape, stride = event["shape"], event["stride"]
    known = f" It has shape {dims_text(shape)} and stride {dims_text(stride)}." if shape else ""
    if origin is None:
        return f"{known} The line that made it so was not found."
    where = f"{origin.at}{', in a DataLoader worker' * origin.in_a_worker}"
    how = f"was made so by {origin.what} at {where}."
    return f"{known} {'It' if origin.was_seen else 'Going by the source, it'} {how}"


def _places(event: Event, failing: Location, origin: Origin | None) -> list[Location]:
    return [failing, *([origin.at] if origin else ()), event.site]


def view(journal: Journal, event: Event) -> bool:
    failing, origin = location(event["stack"][0]), origin_of(event, journal.origins, cures.VIEWS)
    source = read_source(failing.path)
    calls = source.calls_at(failing.line, *cures.VIEWS) if source else []
    is_written = source is not None and any(may_be_written(source, c) for c in calls)
    found = Diagnosis(
        Severity.ERROR,
        Side.MODEL,
        (),
        f".view() fails, because the tensor is not contiguous.{_story(event, origin)}",
        "The code may write through this view, and a copy would swallow that. Add .contiguous() "
        "where the tensor is made."
        if is_written
        else "Put .contiguous() before .view(), or use .reshape().",
        None if is_written else safe("made a copy where a view is impossible", ()),
    )
    item = Item("non-contiguous", found, (SourceFix(cures.contiguous_before_view, failing),))
    return _add_unless_refused(journal, event, item.at(*_places(event, failing, origin)))


def _add_unless_refused(journal: Journal, event: Event, item: Item) -> bool:
    """A hook that offers to mend an error tells of it again, if it is refused and not caught."""
    may_mend = journal.may_mend(event, item)
    if may_mend or not event.facts.get("mending"):
        journal.add(event, [item])
    return may_mend


def write(journal: Journal, event: Event) -> None:
    origin = origin_of(event, journal.origins, (), wanted="expanded")
    found = Diagnosis(
        Severity.ERROR,
        Side.MODEL,
        (),
        f"The program writes to a tensor whose elements share memory.{_story(event, origin)}",
        "Add .clone() where the tensor is expanded.",
    )
    item = Item("expanded", found, (SourceFix(cures.clone, origin.at),) if origin else ())
    journal.add(event, [item.at(*_places(event, event.site, origin))])


def device(journal: Journal, event: Event) -> bool:
    source = read_source(event.site.path)
    moves = event.facts.get("mending") or (
        source and source.calls_at(event.site.line, "cuda", "to")
    )
    found = missing_device.diagnosis(moves_a_tensor=bool(moves))
    item = Item(missing_device.RULE.name, found, (SourceFix(available_device, event.site),))
    return _add_unless_refused(journal, event, item.at(event.site))


def refusal(journal: Journal, event: Event) -> bool:
    """safetensors would not save what it was given."""
    change = cures.copies_before_save if event["shared"] else cures.contiguous_before_save
    cure, items = (SourceFix(change, event.site),), []
    if event["shared"]:
        items.append(
            Item(shared_tensors.RULE.name, shared_tensors.diagnosis(event["shared"]), cure).at(
                event.site
            )
        )
    if event["strided"]:
        origin = origin_of(event, journal.origins, ())
        found = Diagnosis(
            Severity.ERROR,
            Side.MODEL,
            tuple(event["strided"]),
            f"safetensors refuses to save {event['strided'][0]}, because it is not contiguous."
            + _story(event, origin),
            "Save the .contiguous() of each tensor.",
            safe("saved contiguous copies", ()),
        )
        items.append(Item("non-contiguous", found, cure).at(*_places(event, event.site, origin)))
    journal.add(event, items)
    return all(journal.may_mend(event, item) for item in items)
