"""Failures that a tensor's layout or device causes, with the line that made the tensor so."""

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import safe
from checkpoint_doctor.patching import cures
from checkpoint_doctor.patching.aliases import may_be_written
from checkpoint_doctor.patching.cures import SourceFix
from checkpoint_doctor.patching.devices import available_device
from checkpoint_doctor.probe.hooks.events import (
    AbsentDevice,
    CopyWritten,
    FailedOperation,
    OnTensor,
    RefusedSave,
    WatchedCall,
    WorkerCall,
)
from checkpoint_doctor.project.syntax import read_source
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program.failed_layout import FailedOnLayout, Operation, StrideOrigin
from checkpoint_doctor.rules.program.missing_device import NoGpu
from checkpoint_doctor.rules.program.shared_tensors import SharedAtSave
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.item import Item
from checkpoint_doctor.watching.journal import Journal


def worker_call(journal: Journal, event: Event[WorkerCall]) -> None:
    journal.worker_calls.append(event.data["call"])


def written(journal: Journal, event: Event[CopyWritten]) -> None:
    journal.written.add(location(event.data["line"]))


def _is_within(steps: Dims, others: Dims) -> bool:
    remaining = iter(others)
    return all(step in remaining for step in steps)


def _origin(journal: Journal, failure: OnTensor) -> StrideOrigin | None:
    """Return the call that gave this memory its strides, or else the only one with the same."""
    if failure["tensor"] is None:
        return None
    shape, stride = failure["tensor"]
    steps = tuple(step for size, step in zip(shape, stride, strict=True) if size > 1)
    for call in failure["calls"]:
        # Dimensions may have been added or dropped since.
        is_alike = _is_within(steps, call["stride"]) or _is_within(call["stride"], stride)
        if call["shares_memory"] and is_alike:
            return StrideOrigin(location(call["line"]), call["method"], shares_memory=True)
    # Arithmetic keeps the strides of a dense tensor, and a worker's queue those of any.
    calls = [*(failure["calls"] if layout.is_dense(shape, stride) else ()), *journal.worker_calls]
    same = {call["line"]: call["method"] for call in calls if call["stride"] == stride}
    if len(same) != 1:
        return None
    line, method = same.popitem()
    return StrideOrigin(location(line), method, shares_memory=False)


def _facts(journal: Journal, event: Event[OnTensor], operation: Operation) -> FailedOnLayout:
    shape, stride = event.data["tensor"] or (None, None)
    origin = _origin(journal, event.data)
    return FailedOnLayout(operation=operation, shape=shape, stride=stride, origin=origin)


def _places(event: Event[OnTensor], failing: Location, facts: FailedOnLayout) -> list[Location]:
    return [failing, *([facts.origin.at] if facts.origin else ()), event.site]


def view(journal: Journal, event: Event[FailedOperation]) -> bool:
    failing = event.lines[0]
    source = read_source(failing.path)
    calls = source.calls_at(failing.line, *cures.VIEWS) if source else []
    is_written = source is not None and any(may_be_written(source, c) for c in calls)
    facts = _facts(journal, event, "written-view" if is_written else "view")
    repair = None if is_written else safe("made a copy where a view is impossible", ())
    found = Diagnosis(Severity.ERROR, Side.MODEL, (), facts, repair)
    item = Item("non-contiguous", found, (SourceFix(cures.contiguous_before_view, failing),))
    return _add_unless_refused(journal, event, item.at(*_places(event, failing, facts)))


def _add_unless_refused(journal: Journal, event: Event[WatchedCall], item: Item) -> bool:
    """A refused repair is not recorded: if nothing catches the error, it is sent again."""
    may_mend = journal.may_mend(event, item)
    if may_mend or event.failed:
        journal.add(event, [item], is_mended=not event.failed)
    return may_mend


def write(journal: Journal, event: Event[FailedOperation]) -> None:
    facts = _facts(journal, event, "write")
    changes = (SourceFix(cures.clone, facts.origin.at),) if facts.origin else ()
    item = Item("expanded", Diagnosis(Severity.ERROR, Side.MODEL, (), facts), changes)
    journal.add(event, [item.at(*_places(event, event.site, facts))])


def device(journal: Journal, event: Event[AbsentDevice]) -> bool:
    source = read_source(event.site.path)
    moves = not event.failed or (source and source.calls_at(event.site.line, "cuda", "to"))
    repair = safe("left tensors on the CPU", ()) if moves else None
    found = Diagnosis(Severity.ERROR, Side.MODEL, (), NoGpu(), repair)
    item = Item("missing-device", found, (SourceFix(available_device, event.site),))
    return _add_unless_refused(journal, event, item.at(event.site))


def refusal(journal: Journal, event: Event[RefusedSave]) -> bool:
    shared, strided = tuple(map(tuple, event.data["shared"])), tuple(event.data["strided"])
    change = cures.copies_before_save if shared else cures.contiguous_before_save
    changes, items = (SourceFix(change, event.site),), []
    if shared:
        keys = tuple(name for names in shared for name in names)
        repair = safe("saved a copy of each tensor that shares memory", ())
        found = Diagnosis(Severity.ERROR, Side.MODEL, keys, SharedAtSave(groups=shared), repair)
        items.append(Item("shared-tensors", found, changes).at(event.site))
    if strided:
        facts, repair = _facts(journal, event, "save"), safe("saved contiguous copies", ())
        found = Diagnosis(Severity.ERROR, Side.MODEL, strided, facts, repair)
        items.append(Item("non-contiguous", found, changes).at(*_places(event, event.site, facts)))
    journal.add(event, items)
    return all(journal.may_mend(event, item) for item in items)
