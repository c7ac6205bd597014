"""Searches for the arguments with which a program's own model would have fitted its file."""

import os
from collections.abc import Iterable, Iterator, Sequence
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
from checkpoint_doctor.diagnosis.other_arguments import built_otherwise, caveat, is_misfit
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.model.search.find import Found, find_arguments
from checkpoint_doctor.model.search.gap import gap_between
from checkpoint_doctor.model.spec import Kind, ModelSpec
from checkpoint_doctor.model.stored import Stored, stored_arguments
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.journal import Item, Journal
from checkpoint_doctor.watching.partial_loads import is_head
from checkpoint_doctor.watching.settings import Settings, flags_for, settings_near

# A test suite may have hundreds of loads that do not fit.
_MOST_SEARCHES = 3
_WITHOUT_A_CAUSE = ("The model has tensors that", "The file has tensors that", "These look renamed")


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
    if not isinstance(found, Found):
        return None
    if found.cost and not load.facts.get("strict", True):
        # A lenient load may leave some of the file over, as a head that only training has.
        built = ask("outline", spec=replace(spec, arguments=found.arguments).as_request())
        gap = gap_between(held, built["shapes"], built["ties"])
        is_filled = all(axis < 0 for _, axis in gap.wanted) and gap.unpaired.isdisjoint(
            built["shapes"]
        )
        is_resized = any(claim.rule == "shape-mismatch" for claim in fit.claims)
        return replace(found, cost=0) if is_filled and is_resized else found
    return found


def _stored(load: Event) -> Stored:
    if load["path"] and os.path.exists(load["path"]):
        with suppress(DoctorError), locate_existing(load["path"]) as place:
            return stored_arguments(open_checkpoint(place))
    return Stored()


def _reworded(load: Event, fit: Fit, found: Found, items: Iterable[Item]) -> Iterator[Item]:
    items = list(items)
    misfits = [item for item in items if is_misfit(item.rule, item.diagnosis)]
    if found.cost or not found.changes or not misfits:
        # A size may come from data, such as a list of symbols, which no search can vary.
        is_resized = any(item.rule == "shape-mismatch" for item in misfits)
        is_settled = found.cost and not found.cut_short and fit.shares_any_tensor and not is_resized
        yield from (
            _of_other_code(load, i) if is_settled and i in misfits[:1] else i for i in items
        )
        return
    name, line = load["built"]["class"], location(load["built"]["model"])
    # Such as a number of heads, which had to change only so that it divides the width.
    unsure = [c.name for c in found.changes if any(d.split()[0] == c.name for d in found.doubts)]
    changes = [change for change in found.changes if change.name not in unsure] or found.changes
    settings = settings_near([os.path.dirname(load["path"] or ""), load["folder"]], changes)
    hint = _cure(load, changes, settings, misfits[0].diagnosis)
    if unsure and len(changes) < len(found.changes):
        hint += f" {list_text(unsure)} must change too, to a value that no shape shows."
    first = misfits[0].diagnosis
    keys = [key for item in misfits for key in item.diagnosis.keys]
    names = {tensor.key: wanted.name for tensor, wanted in fit.partners().items()}
    sizes = {key: prod(t.shape or ()) for key, t in fit.model.tensors.items() if t.parameter}
    if is_head([names.get(key, key) for key in keys], sizes):
        hint += " Only to train a new head, " + (
            "pass ignore_mismatched_sizes=True."
            if fit.model.pretrained
            else "delete these keys from the state dict and load it with strict=False."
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


def _of_other_code(load: Event, item: Item) -> Item:
    found, library = item.diagnosis, load["built"]["library"]
    # The other findings have causes of their own.
    if not any(words in found.message for words in _WITHOUT_A_CAUSE):
        return item
    message = (
        f"{found.message} {load['built']['class']} was built again with other arguments, and none "
        "made it fit, so the file is probably from another version of its code, or another model."
        + f" This one is from {library}."
        * bool(library)
    )
    hint = found.hint.replace(
        "Build the model as it was when the file was saved.",
        "Use the version of the code that saved the file, or a file that this version saved.",
    )
    return replace(item, diagnosis=found._replace(message=message, hint=hint))


def _cure(
    load: Event, changes: Sequence[ArgumentChange], settings: Settings, found: Diagnosis
) -> str:
    """One value that is edited into another variant's config makes a model that is neither."""
    given, needed = (list_text(line.path for line in lines) for lines in settings)
    values = list_text((f"`{change.name}={change.needed!r}`" for change in changes), 8)
    line = location(load["built"]["model"])
    other = "Or get a checkpoint that was made with the present settings."
    if needed:
        instead = f", not {given}" * bool(given)
        return (
            f"The file goes with {needed}{instead}. Use that config whole: it has {values}. {other}"
        )
    cure = f"The {load['built']['class']} that is built at {line} needs {values}."
    if flags := flags_for(load["built"]["command"], line, changes):
        cure += f" That depends on your {list_text(f'`{flag}`' for flag in flags)}."
    elif given:
        cure = (
            f"{given} is not the config of these weights: get the one that was published or saved "
            f"with them. {cure}"
        )
    return f"{cure} {caveat(found)} {other}"
