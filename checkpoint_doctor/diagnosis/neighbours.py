"""Pairs weights with the optimizers that a training loop saved beside them, under any names."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.opening import read_checkpoint
from checkpoint_doctor.bundles.pieces.siblings import names_beside
from checkpoint_doctor.bundles.side_files import writers_of
from checkpoint_doctor.bundles.training import LOOSE_FILES
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Bundle, Checkpoint, Part
from checkpoint_doctor.diagnosis.examine import as_unreadable
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.likeness import may_be_weights
from checkpoint_doctor.formats.shard_names import series_of
from checkpoint_doctor.matching.weights import has_weights


@dataclass(frozen=True, slots=True)
class FolderSaves:
    """What a folder's files hold, by their names."""

    # Those with weights. One that cannot be read may have had some.
    weights: list[str]
    # For each file with an optimizer and no weights: the files of weights that it goes with.
    optimizers: dict[str, list[str]]

    def only_accompanies(self, name: str) -> bool:
        """Tell whether a file belongs to a save that is reported under another file's name."""
        return name not in self.weights and bool(self.optimizers.get(name, self.weights))


@dataclass(slots=True)
class Neighbours:
    """Reads each folder once."""

    _folders: dict[str, FolderSaves] = field(default_factory=dict)

    def saved_in(self, folder: Place, names: Callable[[], list[str]]) -> FolderSaves:
        if folder.address not in self._folders:
            self._folders[folder.address] = _sorted_by_content(folder, names())
        return self._folders[folder.address]

    def around(self, file: Place) -> FolderSaves:
        return self.saved_in(file.parent(), partial(names_beside, file))

    def completed(self, checkpoint: Checkpoint, place: Place) -> Checkpoint:
        """Add to weights that have no optimizer those beside them, as parts."""
        bundle = checkpoint.bundle or Bundle(LOOSE_FILES, ())
        if checkpoint.optimizers or bundle.having(Role.OPTIMIZER):
            return checkpoint
        if place.is_folder():
            if (layout := checkpoint.folder) is None:
                return checkpoint
            place = place.child(layout.index_name or next(iter(layout.shards), ""))
        roles: dict[str, Role] = {}
        others: list[str] = []
        for optimizer, weights in self.around(place).optimizers.items():
            if place.name in weights:
                roles[optimizer] = Role.OPTIMIZER
                others += (name for name in weights if name != place.name)
        if not roles:
            return checkpoint
        roles |= dict.fromkeys(others, Role.OTHER_WEIGHTS)
        files = {name: place.parent().child(name) for name in roles}
        parts = (Part(n, roles[n], f.open, cache(partial(_read, f))) for n, f in files.items())
        return replace(checkpoint, bundle=bundle.with_parts(parts))


def _read(place: Place) -> Checkpoint:
    try:
        return read_checkpoint(place)
    except DoctorError as error:
        return as_unreadable(error, place.label)


def _sorted_by_content(folder: Place, names: list[str]) -> FolderSaves:
    # A library that wrote the folder looks for its own names, and for no others.
    if writers_of(names):
        return FolderSaves([], {})
    with_optimizer, weights_only, optimizers = list[str](), list[str](), list[str]()
    entries = set(entry_points(names))
    for name in names:
        # Opened anew, since places that are derived from one another close together.
        with locate(folder.child(name).address) as place:
            if place.is_folder() or not (name in entries or _is_loose(place)):
                continue
            held = _read(place)
            if has_weights(held) or (held.defects and not held.tensors):
                (with_optimizer if held.optimizers else weights_only).append(name)
            elif held.optimizers:
                optimizers.append(name)
    partners = {name: _goes_with(name, weights_only) for name in optimizers}
    return FolderSaves([*with_optimizer, *weights_only], partners)


def _is_loose(place: Place) -> bool:
    return not series_of(place.name) and may_be_weights(place)


def _goes_with(optimizer: str, weights: list[str]) -> list[str]:
    """Return the files whose names have most in common with it, and no other step in them."""
    words, numbers = _words(optimizer), _numbers(optimizer)
    scores = {}
    for name in weights:
        in_name = _numbers(name)
        # Either name may have further numbers: `4_optim-0` and `4_net`, `opt_4` and `vgg16_4`.
        fewer, more = sorted((in_name, numbers), key=len)
        starts_alike = more[: len(fewer)] == fewer
        if starts_alike or (more[-len(fewer) :] == fewer and in_name is more):
            scores[name] = (len(words & _words(name)), in_name == numbers)
    best = [name for name, score in scores.items() if score == max(scores.values())]
    # A file that every save overwrites belongs to the last save.
    newest = max(map(_numbers, best), default=())
    return [name for name in best if numbers or _numbers(name) == newest]


def _words(name: str) -> set[str]:
    words = re.findall(r"[^\W\d_]+", os.path.splitext(name)[0].lower())
    return {*words, *map(str, _numbers(name))}


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,18}", os.path.splitext(name)[0])))
