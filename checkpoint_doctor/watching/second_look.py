"""Searches for the arguments with which a program's own model would have fitted its file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
    name, line = load["built"]["class"], location(load["built"]["model"])
    for item in items:
        diagnosis = item.diagnosis
        if is_misfit(item.rule, diagnosis) and found.changes and not found.cost:
            doubts = f" The file cannot determine {list_text(found.doubts, 6)}." * bool(
                found.doubts
            )
            diagnosis = diagnosis._replace(
                message=f"{built_otherwise(found.changes, diagnosis, fit)} Built again with that, "
                f"{name} has the file's keys and shapes.",
                hint=f"Set {_settings(found.changes)} for the {name} that is built at {line}."
                f"{doubts} To start new layers on purpose, leave these keys out of the state dict, "
                "and load it with strict=False.",
                locations=(*diagnosis.locations[:1], line),
            )
        yield replace(item, diagnosis=diagnosis)


def _settings(changes: Iterable[ArgumentChange]) -> str:
    return list_text((f"`{change.name}={change.needed!r}`" for change in changes), 8)
