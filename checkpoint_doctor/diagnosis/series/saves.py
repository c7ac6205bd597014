"""Finds each save of a run: its weights, and the files that were written with them."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.bundle import SIDE_ROLES, Role
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.diagnosis.discover import Discovered
from checkpoint_doctor.diagnosis.examine import as_unreadable
from checkpoint_doctor.diagnosis.series.records import of_the_run, records_in, trainer_records
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.files.place import Place, is_url
from checkpoint_doctor.formats.likeness import is_trainer_state
from checkpoint_doctor.matching.weights import has_weights

_DIGITS = re.compile(r"[0-9]{1,18}")


@dataclass(slots=True, eq=False)
class Save:
    # The folder, if the save has one to itself.
    path: str
    weights: Discovered
    # The optimizer, the scheduler and the like, where they are files of their own.
    companions: list[Discovered] = field(default_factory=list)
    records: dict[str, float] = field(default_factory=dict)
    # The trainer's folder, where the weights are in one of their own within it.
    folder: Discovered | None = None


def numbers_of(path: str) -> tuple[int, ...]:
    return tuple(map(int, _DIGITS.findall(os.path.basename(path.rstrip("/")))))


def opened(target: Discovered, place: Place) -> Checkpoint:
    """A file that cannot be read becomes a finding, and does not end the command."""
    try:
        if target.error is not None:
            raise ReadError(target.error)
        return open_checkpoint(place, among_others=True)
    except ReadError as error:
        return as_unreadable(error, target.label)


def _side_files(checkpoint: Checkpoint, place: Place) -> Iterator[Discovered]:
    folder = place if place.is_folder() else place.parent()
    for part in checkpoint.bundle.parts if checkpoint.bundle else ():
        if part.role in SIDE_ROLES:
            yield _target_at(folder.child(part.name))


def _inner_weights(checkpoint: Checkpoint, folder: Place) -> Discovered | None:
    """Of a save that holds only named adapters, follow the first."""
    parts = checkpoint.bundle.having(Role.FURTHER_MODEL) if checkpoint.bundle else []
    return _target_at(folder.child(parts[0].name)) if parts and not checkpoint.tensors else None


def _target_at(place: Place) -> Discovered:
    return Discovered(place.label, place.address if is_url(place.address) else place.label, ())


def saves_among(targets: Sequence[Discovered]) -> tuple[list[Save], list[str]]:
    """Return the saves, and the files without weights that belong to none."""
    saves: dict[str, list[Save]] = {}
    others: list[tuple[Discovered, dict[str, float]]] = []
    pending, sides = deque(targets), set[str]()
    labels = {target.label for target in targets}
    while pending:
        target = pending.popleft()
        with locate(target.path) as place:
            checkpoint = opened(target, place)
            inner = _inner_weights(checkpoint, place)
            for side in _side_files(checkpoint, place):
                if side == inner:
                    continue
                sides.add(side.label)
                if side.label not in labels:
                    labels.add(side.label)
                    pending.append(side)
            records = of_the_run(records_in(checkpoint))
            is_weights = has_weights(checkpoint) or (checkpoint.defects and not checkpoint.tensors)
            if target.label in sides or is_trainer_state(place.name) or not (is_weights or inner):
                others.append((target, records))
                continue
            label = target.label if place.is_folder() else os.path.dirname(target.label)
            beside = saves.setdefault(label.rstrip("/"), [])
            beside.append(Save(target.label, inner or target, [], records, inner and target))
    strays = []
    for target, records in others:
        near = saves.get(os.path.dirname(target.label), [])
        if len(near) > 1:
            near = [save for save in near if numbers_of(save.path) == numbers_of(target.label)]
        if len(near) == 1:
            near[0].companions.append(target)
            near[0].records = records | near[0].records
        else:
            strays.append(target.label)
    alone = {folder: group[0] for folder, group in saves.items() if len(group) == 1 and folder}
    names = Counter(os.path.basename(save.path) for save in alone.values())
    for folder, save in alone.items():
        with locate((save.folder or save.weights).path) as place:
            save.records |= trainer_records(place if place.is_folder() else place.parent())
        if save.companions or names[os.path.basename(save.path)] > 1:
            save.path = folder
    return list(chain.from_iterable(saves.values())), strays
