"""Searches for the arguments with which a program's own model would have fitted its file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.core.progress import silent
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.other_arguments import built_otherwise, is_misfit
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.model.search.find import Found, find_arguments
from checkpoint_doctor.model.search.gap import gap_between
from checkpoint_doctor.model.spec import Kind, ModelSpec
from checkpoint_doctor.model.stored import Stored, stored_arguments
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.journal import Item, Journal
from checkpoint_doctor.watching.partial_loads import is_head
from checkpoint_doctor.watching.settings import Settings, settings_near

# A test suite may have hundreds of loads that do not fit.
_MOST_SEARCHES = 3


class _CopyLostError(Exception):
    """The copy of the program has crashed or hung."""


def ending(journal: Journal, event: Event) -> None:
    for token in event["tokens"]:
        is_wanted = any(is_misfit(i.rule, i.diagnosis) for i in journal.findings_of(token))
        if is_wanted and token in journal.fits and journal.counts["search"] < _MOST_SEARCHES:
            load, fit = journal.fits.pop(token)
            journal.counts["search"] += 1
            with suppress(_CopyLostError):
                if found := _search(partial(_ask, event, token), load, fit):
                    journal.reword(token, partial(_reworded, load, fit, found))


def _ask(event: Event, token: str, kind: str, /, **fields: object) -> Any:
    if (answer := event.ask("rebuild", token, kind, fields)) is None:
        raise _CopyLostError
    return answer


def _search(ask: Any, load: Event, fit: Fit) -> Found | None:
    name = load["built"]["class"]
    spec = ModelSpec(name, Kind.MODULE, "", name, ask("given"), trust_remote_code=False)
    again = ask("outline", spec=spec.as_request())
    live = {key: tensor.shape or () for key, tensor in fit.model.tensors.items()}
    # The program may have changed its model since, as by giving it another head.
    if "shapes" not in again or gap_between(live, again["shapes"], again["ties"]).cost:
        return None
    held = {key: tensor.view.shape for key, tensor in fit.weights.tensors.items()}
    found = find_arguments(ask, spec, lambda _: held, _stored(load), silent, builds_as_given=True)
    return found if isinstance(found, Found) else None


def _stored(load: Event) -> Stored:
    if load["path"] and os.path.exists(load["path"]):
        with suppress(DoctorError), locate_existing(load["path"]) as place:
            return stored_arguments(open_checkpoint(place))
    return Stored()


def _reworded(load: Event, fit: Fit, found: Found, items: Iterable[Item]) -> Iterator[Item]:
    items = list(items)
    misfits = [item for item in items if is_misfit(item.rule, item.diagnosis)]
    if found.cost or not found.changes or not misfits:
        yield from items
        return
    name, line = load["built"]["class"], location(load["built"]["model"])
    # Such as a number of heads, which had to change only so that it divides the width.
    unsure = [c.name for c in found.changes if any(d.split()[0] == c.name for d in found.doubts)]
    changes = [change for change in found.changes if change.name not in unsure] or found.changes
    settings = settings_near([os.path.dirname(load["path"] or ""), load["folder"]], changes)
    hint = f"Set {_values(changes)} for the {name} that is built at {line}.{_in_files(settings)}"
    if unsure and len(changes) < len(found.changes):
        hint += f" {list_text(unsure)} must change too, to a value that no shape shows."
    first = misfits[0].diagnosis
    keys = [key for item in misfits for key in item.diagnosis.keys]
    names = {tensor.key: wanted.name for tensor, wanted in fit.partners().items()}
    sizes = {key: prod(t.shape or ()) for key, t in fit.model.tensors.items() if t.parameter}
    if is_head([names.get(key, key) for key in keys], sizes):
        hint += (
            " Or, to train a new head, delete these keys from the state dict and load it with "
            "strict=False."
        )
    merged = first._replace(
        keys=tuple(dict.fromkeys(keys)),
        message=f"{built_otherwise(changes, first, fit)} With that changed, {name} "
        "was built again, and fits.",
        hint=hint,
        locations=(*first.locations[:1], line, *settings.given[: len(settings.given) == 1]),
    )
    yield replace(misfits[0], diagnosis=merged)
    # What the file has to spare, the model would then take.
    explained = (*misfits, *(item for item in items if item.rule == "unexpected-key"))
    yield from (item for item in items if not any(item is other for other in explained))


def _values(changes: Iterable[ArgumentChange]) -> str:
    return list_text((f"`{change.name}={change.needed!r}`" for change in changes), 8)


def _in_files(settings: Settings) -> str:
    given, needed = (list_text(line.path for line in lines) for lines in settings)
    if needed:
        return f" That is how {needed} has it, which may be the config for this file."
    return (
        f" The present values are those of {given}, which is then not the config of these weights: "
        "get the one that came with them."
    ) * bool(given)
