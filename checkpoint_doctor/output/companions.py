"""Copies the files that lie beside a folder's weights: its config, its tokenizer, its README."""

import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from checkpoint_doctor.core.source import same_bytes
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.files.stamps import TEMPORARY_SUFFIX

# What from_pretrained reads with the weights. Another model's would spoil them.
_PART_OF_THE_MODEL = re.compile(
    r"((adapter|generation|preprocessor|processor|scheduler|tokenizer)_)?config\.json|tokenizer\.(json|model)"
    r"|(special_tokens_map|added_tokens)\.json|vocab\.(json|txt)|merges\.txt|spiece\.model"
)


@dataclass(slots=True)
class Companions:
    """What the destination holds already stays, unless it is part of a model that is replaced."""

    replaces_a_model: bool
    # The folders inside are then parts of the model too.
    is_pipeline: bool = False
    _kept: list[str] = field(default_factory=list)
    _set_aside: list[str] = field(default_factory=list)

    def copy(
        self, folder: Place, staged: str, destination: Place, skipped: Collection[str | None]
    ) -> None:
        self._copy(folder, staged, destination, skipped, self.replaces_a_model)

    def make_way(self, written: Collection[str], staged: str, destination: Place) -> None:
        """Keep the destination's files that have the names of those `written`, and differ."""
        for name in sorted(written):
            theirs = destination.child(name)
            with LocalPlace(os.path.join(staged, name)) as ours:
                if theirs.exists() and _is_file(theirs) and not _are_equal(ours, theirs):
                    aside = free_name(name, destination, staged)
                    _copy_file(theirs, os.path.join(staged, aside))
                    self._set_aside.append(destination.child(aside).label)

    def notes(self) -> list[str]:
        notes = []
        if self._kept:
            notes.append(f"Left as found, although the input's differs: {list_text(self._kept)}.")
        if self._set_aside:
            notes.append(f"Kept from the model that was replaced: {list_text(self._set_aside)}.")
        return notes

    def _copy(
        self,
        folder: Place,
        staged: str,
        destination: Place,
        skipped: Collection[str | None] = (),
        replaces_a_model: bool = False,
    ) -> None:
        for name in folder.names():
            if name in skipped or name.endswith(TEMPORARY_SUFFIX):
                continue
            ours, theirs = folder.child(name), destination.child(name)
            path = os.path.join(staged, name)
            if _is_plain_folder(ours) and (_is_plain_folder(theirs) or not theirs.exists()):
                os.makedirs(path, exist_ok=True)
                inner = [
                    n.removeprefix(f"{name}/") for n in skipped if n and n.startswith(f"{name}/")
                ]
                self._copy(ours, path, theirs, inner, replaces_a_model and self.is_pipeline)
                _copy_mode(ours, path, stat.S_IRWXU)
            elif not theirs.exists():
                if not os.path.lexists(path):
                    _copy_file(ours, path)
            elif _are_equal(ours, theirs):
                continue
            elif replaces_a_model and _PART_OF_THE_MODEL.fullmatch(name) and _is_file(theirs):
                self._put_aside(name, staged, destination)
                _copy_file(ours, path)
            else:
                self._kept.append(theirs.label)
        atomic.sync_folder(staged)

    def _put_aside(self, name: str, staged: str, destination: Place) -> None:
        aside = free_name(name, destination, staged)
        if os.path.lexists(carried := os.path.join(staged, name)):
            os.rename(carried, os.path.join(staged, aside))
        else:
            _copy_file(destination.child(name), os.path.join(staged, aside))
        self._set_aside.append(destination.child(aside).label)


def free_name(name: str, destination: Place, staged: str | None = None) -> str:
    """Return the first of NAME.bak, NAME.bak1 and so on that neither folder has."""
    names = (f"{name}.bak{number or ''}" for number in count())
    unused = (n for n in names if not destination.child(n).exists())
    return next(n for n in unused if not (staged and os.path.lexists(os.path.join(staged, n))))


def _is_link(place: Place) -> bool:
    return isinstance(place, LocalPlace) and os.path.islink(place.path)


def _is_plain_folder(place: Place) -> bool:
    return place.is_folder() and not _is_link(place)


def _is_file(place: Place) -> bool:
    return os.path.isfile(place.path) if isinstance(place, LocalPlace) else not place.is_folder()


def _are_equal(first: Place, second: Place) -> bool:
    return _is_file(first) and _is_file(second) and same_bytes(first.open(), second.open())


def _copy_file(place: Place, path: str) -> None:
    if _is_link(place) and not _is_file(place):
        os.symlink(os.path.realpath(place.address), path)
        return
    source = place.open()
    with Sink(path) as sink:
        if not sink.copy_in_kernel(source, 0, 0, source.size_bytes):
            for start in range(0, source.size_bytes, source.block_bytes):
                sink.put(start, source.read(start, source.block_bytes))
    _copy_mode(place, path, stat.S_IRUSR | stat.S_IWUSR)


def _copy_mode(place: Place, path: str, at_least: int) -> None:
    """A copy of what is private stays private."""
    if isinstance(place, LocalPlace):
        os.chmod(path, os.stat(place.path).st_mode & 0o777 | at_least)
