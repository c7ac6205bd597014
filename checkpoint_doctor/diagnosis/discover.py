"""Finds the checkpoints among files, folders and globs."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from checkpoint_doctor.bundles.interface import Contents
from checkpoint_doctor.bundles.opening import read_checkpoint
from checkpoint_doctor.bundles.pieces.siblings import names_beside
from checkpoint_doctor.bundles.registry import bundle_entered_by, bundles_in, may_be_in_a_bundle
from checkpoint_doctor.bundles.training import WITHOUT_WEIGHTS
from checkpoint_doctor.core.bundle import SIDE_ROLES, TENSOR_ROLES
from checkpoint_doctor.core.errors import DoctorError, ReadError
from checkpoint_doctor.core.text import natural_order
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.locate import PathArgument, locate, locate_existing
from checkpoint_doctor.files.place import Place, is_sidecar, is_url
from checkpoint_doctor.files.stamps import TEMPORARY_SUFFIX
from checkpoint_doctor.formats.likeness import (
    holds_data,
    is_plainly_something_else,
    is_unread_format,
    may_be_weights,
)

_SKIPPED_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".venv", ".tox", ".nox", "node_modules", "site-packages"}
    | {".mypy_cache", ".ruff_cache", ".pytest_cache", ".hypothesis", "__pycache__", ".no_exist"}
)
# Behind a URL, a link that leads in a circle looks like ever deeper folders.
_DEEPEST_URL_LEVELS = 32
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Discovered(NamedTuple):
    label: str
    # For opening it here. It may hold credentials.
    path: str
    # The files whose bytes can be read apart from one another, for opening anywhere.
    parts: tuple[str, ...]
    # Why a folder could not be searched.
    error: str | None = None
    # The file that opens a checkpoint which goes by its folder's name: usually an index.
    index_label: str | None = None
    # Whether that is the one file that holds all the folder's weights.
    has_one_file: bool = False

    @property
    def weights_label(self) -> str:
        return self.index_label if self.has_one_file and self.index_label else self.label


@dataclass(slots=True, kw_only=True)
class Discovery:
    excludes: Callable[[str], bool]
    # Whether a model or a setting asks for this path, whatever the file holds.
    covers: Callable[[str], bool] = lambda _: False
    force_exclude: bool = False
    # Whether training is meant to go on from this path, so that a save without weights counts.
    resumes: Callable[[str], bool] = lambda _: False
    # Whether a file stands for the checkpoint that it is part of, as a config does for its model.
    widens: bool = False
    targets: dict[str, Discovered] = field(default_factory=dict)
    excluded: int = 0
    # The labels of weights in formats that are not read.
    _unread: set[str] = field(default_factory=set)
    # The labels of NumPy files that a walk found and that are not weights, by address.
    _data_files: dict[str, str] = field(default_factory=dict)
    _seen_folders: set[str] = field(default_factory=set)
    # The addresses of files that belong to a bundle which was met already.
    _claimed: set[str] = field(default_factory=set)
    # By a folder's address: each bundle in it, with the path that opens it and its shards.
    _bundles: dict[str, list[tuple[Place, Contents, list[str]]]] = field(default_factory=dict)

    def search(self, paths: PathArgument | Iterable[PathArgument]) -> list[str]:
        """Search files, folders and globs. Return them as a message may show them."""
        arguments = as_paths(paths)
        for argument in arguments:
            self._add(argument, among_several=len(arguments) > 1)
        return list(map(label_for, arguments))

    def consider(self, paths: Iterable[str]) -> None:
        """Keep those files that are weights, or part of a checkpoint, and pass over the rest."""
        for path in paths:
            self._add_place(locate(path), named=False)

    def _add(self, argument: str, *, among_several: bool) -> None:
        if not is_url(argument) and not os.path.lexists(argument) and re.search(r"[*?[]", argument):
            paths = sorted(glob.glob(argument, recursive=True))
            if not paths:
                raise DoctorError(f"{argument} matches no file. Check the pattern.")
            self.consider(path for path in paths if not _is_in_skipped_folder(path, argument))
            return
        place = locate_existing(argument)
        # A shell's `*` also brings READMEs and configs.
        self._add_place(place, named=not (among_several and is_plainly_something_else(place.name)))

    def sorted_targets(self) -> list[Discovered]:
        return sorted(self.targets.values(), key=lambda target: natural_order(target.label))

    def data_files(self) -> tuple[str, ...]:
        left = (label for key, label in self._data_files.items() if key not in self.targets)
        return tuple(sorted(left, key=natural_order))

    def unread_files(self) -> tuple[str, ...]:
        return tuple(sorted(self._unread, key=natural_order))

    def _add_place(self, place: Place, *, named: bool) -> None:
        if not named and is_sidecar(place.name):
            return
        if (self.force_exclude or not named) and self._is_excluded(place):
            return
        if place.is_folder():
            self._walk(place)
        elif is_url(place.address) and bundle_entered_by(place.name):
            # A web server need not list its folders.
            self._keep(place, _addresses(place.parent(), _shards_of(place)))
        elif not self._keep_bundle_around(place):
            if named or may_be_in_a_bundle(place.name) or may_be_weights(place):
                self._keep(place)
            elif is_unread_format(place.name):
                self._unread.add(place.label)
        place.close()

    def _keep_bundle_around(self, place: Place) -> bool:
        folder, widens = place.parent(), self.widens and not is_url(place.address)
        # A pipeline's components, and a trainer's adapters, are one folder further down.
        around = [(folder, f"{folder.name}/{place.name}")] if widens else []
        if widens or may_be_in_a_bundle(place.name):
            around.append((place, place.name))
        for inner, name in around:
            # A file can be read in a folder that cannot be listed.
            with suppress(ReadError):
                if name in self._keep_bundles(inner.parent(), partial(names_beside, inner), name):
                    return True
        return False

    def _is_excluded(self, place: Place) -> bool:
        excluded = self.excludes(place.label)
        if excluded and (place.is_folder() or may_be_weights(place)):
            self.excluded += 1
        return excluded

    def _keep(
        self,
        place: Place,
        parts: tuple[str, ...] = (),
        error: str | None = None,
        index: str | None = None,
        has_one_file: bool = False,
    ) -> None:
        path = place.address if is_url(place.address) else place.label
        self.targets.setdefault(
            place.address,
            Discovered(place.label, path, parts or (place.address,), error, index, has_one_file),
        )

    def _walk(self, root: Place) -> None:
        pending = [root]
        while pending:
            folder = pending.pop()
            real = folder.address if is_url(folder.address) else os.path.realpath(folder.address)
            if real in self._seen_folders:
                continue
            self._seen_folders.add(real)
            if is_url(real) and real.count("/") - root.address.count("/") > _DEEPEST_URL_LEVELS:
                raise DoctorError(
                    f"{folder.label}: the folders seem to lead in a circle. Leave the link out "
                    "with --exclude."
                )
            try:
                names = folder.names()
            except ReadError as error:
                self._keep(folder, error=str(error))
                continue
            if folder is root or not any(mark in names for mark in _ENVIRONMENT_MARKS):
                pending += self._visit(folder, names)

    def _visit(self, folder: Place, names: list[str]) -> Iterator[Place]:
        """Keep the folder's own checkpoints, and yield the folders to look into."""
        covered = self._keep_bundles(folder, lambda: names)
        for name in names:
            child = folder.child(name)
            if name in covered or child.address in self._claimed:
                continue
            if _is_skipped(name):
                if is_unread_format(name) and not self.excludes(child.label):
                    self._unread.add(child.label)
            elif not self._is_excluded(child):
                if child.is_folder():
                    yield child
                elif may_be_weights(child):
                    self._keep_unless_data(child)
                elif is_unread_format(name):
                    self._unread.add(child.label)
            child.close()

    def _keep_unless_data(self, place: Place) -> None:
        if not self.covers(place.label) and holds_data(place):
            self._data_files[place.address] = place.label
        else:
            self._keep(place)

    def _keep_bundles(
        self, folder: Place, names: Callable[[], list[str]], holding: str | None = None
    ) -> set[str]:
        """Keep each bundle as one target, and return the names that they cover.

        With `holding`, keep only the bundles that have this file among their parts.
        """
        covered: set[str] = set()
        if folder.address not in self._bundles:
            self._bundles[folder.address] = [
                (place, contents, _shards_of(place) if contents.is_sharded else [])
                for place, contents in _sought_in(folder, names(), self.resumes)
            ]
        for place, contents, shards in self._bundles[folder.address]:
            files = {*shards, *(n for n, role in contents.parts.items() if role in TENSOR_ROLES)}
            if holding is None:
                # An index in a folder above may have claimed these files already.
                if files and self._claimed.issuperset(_addresses(folder, files)):
                    continue
            elif {holding, holding.partition("/")[0]}.isdisjoint({*files, *contents.parts}):
                continue
            self._claimed.update(_addresses(folder, files))
            covered |= files
            entry = folder.child(contents.entry) if contents.entry else folder
            if holding not in files and entry is not folder and self._is_excluded(entry):
                continue
            if holding:
                covered.add(holding)
            is_alone = files == {contents.entry} and not contents.is_sharded
            self._keep(place, _addresses(folder, shards), index=entry.label, has_one_file=is_alone)
            if place.address == folder.address:
                beside = {name for name, role in contents.parts.items() if role in SIDE_ROLES}
                self._claimed.update(_addresses(folder, beside))
        return covered


def as_paths(paths: PathArgument | Iterable[PathArgument]) -> list[str]:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in given]


def _sought_in(
    folder: Place, names: list[str], resumes: Callable[[str], bool]
) -> Iterator[tuple[Place, Contents]]:
    """Yield each bundle with the path that opens it."""
    found = [
        replace(contents, is_sought=resumes(folder.label)) if kind is WITHOUT_WEIGHTS else contents
        for kind, contents in bundles_in(folder, names)
    ]
    default = next((contents for contents in found if contents.is_default), None)
    sought = [contents for contents in found if contents.is_sought]
    entries = {contents.entry for contents in sought if contents.entry}
    for contents in sought:
        # Of several that have entries, none goes by the folder's name.
        if contents is default and not (contents.entry and len(entries) > 1):
            yield folder, contents
        elif contents.entry:
            yield folder.child(contents.entry), contents


def _is_skipped(name: str) -> bool:
    # Core ML keeps a weight.bin of its own.
    return name in _SKIPPED_FOLDERS or name.endswith((TEMPORARY_SUFFIX, ".mlpackage", ".mlmodelc"))


def _is_in_skipped_folder(path: str, pattern: str) -> bool:
    """Folders that the pattern spells out are not skipped."""
    spelt = Path(pattern).parts
    return any(
        _is_skipped(part.name) or any(os.path.exists(part / mark) for mark in _ENVIRONMENT_MARKS)
        for part in (Path(path), *Path(path).parents)
        if part.name and part.name not in spelt
    )


def _shards_of(place: Place) -> list[str]:
    try:
        with place:
            layout = read_checkpoint(place).folder
    except DoctorError:
        return []
    return list(layout.shards) if layout else []


def _addresses(folder: Place, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(folder.child(name).address for name in names)
