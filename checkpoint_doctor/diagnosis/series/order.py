"""Puts the saves of a run in the order of training."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.text import list_text, natural_order
from checkpoint_doctor.diagnosis.series import records
from checkpoint_doctor.diagnosis.series.saves import Save, numbers_of

_NEWEST = re.compile(r"last|latest|final")
_Place = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class SaveOrder:
    saves: list[Save]
    steps: list[int | None]
    # What the steps count: `step` or `epoch`.
    unit: str
    notes: list[str]


def in_order(saves: Sequence[Save]) -> SaveOrder:
    saves = sorted(saves, key=lambda save: natural_order(save.path))
    run = [save.records for save in saves]
    steps, epochs = (
        _unless_constant(records.whole_numbers(records.column(table, run)))
        for table in (records.STEPS, records.EPOCHS)
    )
    counts, unit = (steps, "step") if steps else (epochs, "epoch")
    if not counts:
        return _by_names(saves)
    known = {save: count for save, count in zip(saves, counts, strict=True) if count is not None}
    places: dict[Save, _Place] = {save: (count,) for save, count in known.items()}
    both = [(e, s) for e, s in zip(epochs, steps, strict=False) if e is not None and s is not None]
    if len(both) == len(known) and len(set(both)) > len(set(known.values())):
        # These steps count from the start of each epoch.
        places = dict(zip(known, both, strict=True))
        known, unit = {save: int(place[0]) for save, place in places.items()}, "epoch"
    for save in saves:
        if save not in places and (count := _count_by_name(save, known)) is not None:
            known[save], places[save] = count, (count,)
    for position, save in enumerate(saves):
        if save not in places and (place := _place_by_name(position, saves, places)):
            places[save] = place
    return _ordered(saves, places, known, unit, [])


def _unless_constant(counts: list[int | None]) -> list[int | None]:
    stored = [count for count in counts if count is not None]
    return counts if len(set(stored)) > 1 or len(stored) == 1 else []


def _count_by_name(save: Save, known: dict[Save, int]) -> int | None:
    """Take a damaged file's step from its name, if similar names match their files' steps."""
    alike = [other for other in known if outline(other.path) == outline(save.path)]
    for at, number in enumerate(numbers_of(save.path)) if alike else ():
        if all(numbers_of(other.path)[at : at + 1] == (known[other],) for other in alike):
            return number
    return None


def _place_by_name(position: int, saves: Sequence[Save], places: dict[Save, _Place]) -> _Place:
    """Put a save just after the like-named one before it, or else just before the next one."""
    save = saves[position]
    alike = {other for other in places if outline(other.path) == outline(save.path)}
    if earlier := [other for other in saves[:position] if other in alike]:
        return (*places[earlier[-1]], math.inf)
    if later := [other for other in saves[position:] if other in alike]:
        *head, last = places[later[0]]
        return (*head, last - 0.5)
    return (math.inf,) if _is_newest(save) else ()


def _is_newest(save: Save) -> bool:
    return bool(_NEWEST.search(os.path.basename(save.path).lower()))


def _by_names(saves: Sequence[Save]) -> SaveOrder:
    numbers = {save: in_name for save in saves if (in_name := numbers_of(save.path))}
    if len(set(numbers.values())) < 2:
        places: dict[Save, _Place] = {save: (_is_newest(save),) for save in saves}
        note = (
            "The checkpoints have no steps and no numbers, so they are in the order of their names."
        )
        return _ordered(saves, places, {}, "step", [note] if len(saves) > 1 else [])
    places = {s: numbers.get(s, (math.inf,)) for s in saves if s in numbers or _is_newest(s)}
    # Where just one number changes from name to name, that is the count.
    columns = [column for column in zip(*numbers.values(), strict=False) if len(set(column)) > 1]
    known = dict(zip(numbers, columns[0], strict=True)) if len(columns) == 1 else {}
    unit = "epoch" if all("epoch" in os.path.basename(s.path).lower() for s in numbers) else "step"
    note = "The checkpoints store no step, so they are in the order of the numbers in their names."
    return _ordered(saves, places, known, unit, [note])


def _ordered(
    saves: Sequence[Save],
    places: dict[Save, _Place],
    known: dict[Save, int],
    unit: str,
    notes: list[str],
) -> SaveOrder:
    # Of two saves at one step, prefer the numbered one: `last.ckpt` will be overwritten.
    placed = sorted(
        (s for s in saves if s in places), key=lambda s: (places[s], bool(numbers_of(s.path)))
    )
    if lost := [save.path for save in saves if save not in places]:
        notes.append(
            f"Not examined, since nothing tells their place in the run: {list_text(lost)}."
        )
    return SaveOrder(placed, [known.get(save) for save in placed], unit, notes)
