"""Stages the output, has it proved, and only then gives it its name."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Storage
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files import atomic
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.files.sink import Sink
from checkpoint_doctor.files.stamps import Survey, survey
from checkpoint_doctor.formats.interface import Blueprint
from checkpoint_doctor.formats.shard_names import WeightName, weight_name
from checkpoint_doctor.output.backup import back_up
from checkpoint_doctor.output.blueprint import FolderBlueprint
from checkpoint_doctor.output.companions import Companions, free_name
from checkpoint_doctor.output.destination import Destination, check_space
from checkpoint_doctor.output.execute import execute
from checkpoint_doctor.output.head_start import HeadStart
from checkpoint_doctor.values.engine import Engine

_Proof = TypeVar("_Proof")
# Version control and download caches describe the old files, not the new ones.
_NO_COMPANIONS = (".git", ".cache")


def _is_replaced_by(entry: str, name: str) -> bool:
    """--force replaces the checkpoint that is in a folder, not whatever else the folder holds."""
    return weight_name(name) == (weight_name(entry) or WeightName(entry))


@dataclass(slots=True, kw_only=True)
class Writer:
    # The input: for a checkpoint that is a folder, the folder.
    place: Place
    source: Checkpoint
    destination: Destination
    crcs: dict[Storage, int]
    engine: Engine
    progress: Progress
    head_start: HeadStart | None = None
    # Receives the notes about the destination's other files.
    notes: list[str] = field(default_factory=list)
    # The destination's weight files that must make way, each with the name that it is kept under.
    _set_aside: dict[str, str] = field(default_factory=dict, init=False)

    def check(self, output: Blueprint | FolderBlueprint) -> None:
        """Refuse an output that may not go to the destination."""
        source, destination = self.source, self.destination
        if destination.in_place and source.neighbours and not destination.backup:
            raise DoctorError(
                f"{source.path} also holds {list_text(source.neighbours)}, which --in-place would "
                "destroy. Use --out, or add --backup."
            )
        if isinstance(output, FolderBlueprint):
            destination.check_folder(self.place.address if source.folder else None)
            self._spare_the_input(output.entry)
            self._find_superseded(output)
        else:
            destination.check_file(self.place)

    def write(self, output: Blueprint | FolderBlueprint, prove: Callable[[str], _Proof]) -> _Proof:
        """`prove` is given the staged path, and raises if what it finds there is wrong."""
        if isinstance(output, FolderBlueprint):
            return self._write_folder(output, prove)
        return self._write_file(output, prove)

    def _write_file(self, blueprint: Blueprint, prove: Callable[[str], _Proof]) -> _Proof:
        head = self.head_start
        rest = head and head.rest_of(blueprint, self.crcs)
        if head and rest is None:
            head.discard()
        with self._staged(0 if rest else blueprint.size_bytes) as fresh:
            staged = head.path if head and rest else fresh
            with head.sink if head and rest else Sink(staged) as sink:
                self._fill(sink, rest or blueprint)
                proof = prove(staged)
            self._publish(staged, [""], self._survey() if self.destination.in_place else None)
        return proof

    def _write_folder(self, folder: FolderBlueprint, prove: Callable[[str], _Proof]) -> _Proof:
        reused = folder.untouched if self.destination.in_place else set()
        files = {name: blueprint for name, blueprint in folder.files.items() if name not in reused}
        with self._staged(sum(blueprint.size_bytes for blueprint in files.values())) as staged:
            # The folder to be replaced may be private, and its modes are copied only at the end.
            os.mkdir(staged, 0o700 if os.path.isdir(self.destination.path) else 0o777)
            for name in folder.files:
                os.makedirs(os.path.dirname(os.path.join(staged, name)), exist_ok=True)
            for name, blueprint in files.items():
                with Sink(os.path.join(staged, name)) as sink:
                    self._fill(sink, blueprint, name)
            for name in reused:
                atomic.link_or_copy(
                    os.path.join(self.destination.path, name), os.path.join(staged, name)
                )
            # A shard that another program has replaced would otherwise fail as our own bug.
            self._ensure_input_unchanged()
            proof = prove(os.path.join(staged, folder.entry))
            expected = self._survey()
            self._add_companions(staged, list(files), folder)
            # The entry goes last, so that a remote folder opens only once it is complete.
            names = [
                os.path.relpath(os.path.join(top, n), staged).replace(os.sep, "/")
                for top, _, ns in os.walk(staged)
                for n in ns
            ]
            self._publish(staged, sorted(names, key=lambda name: name == folder.entry), expected)
        return proof

    def _survey(self) -> Survey:
        """Record what is about to be replaced. In place, that must be what was read."""
        destination = self.destination
        found = {} if destination.remote else survey(os.path.normpath(destination.path))
        self._ensure_input_unchanged()
        return found

    def _ensure_input_unchanged(self) -> None:
        self.place.ensure_unchanged()
        if self.destination.in_place and (replaced := self.place.replaced_files()):
            raise atomic.changed_meanwhile(replaced[0])

    def _spare_the_input(self, entry: str) -> None:
        place, destination = self.place, self.destination
        if self.source.folder is not None:
            replaces = destination.names(place)
        else:
            replaces = _is_replaced_by(entry, place.name) and destination.names(place.parent())
        if replaces and not destination.in_place:
            raise DoctorError(
                f"Writing to {destination.label} would replace the input. Name another --out."
            )

    def _find_superseded(self, output: FolderBlueprint) -> None:
        """A loader might take old weights of another name instead of the new ones."""
        if self.destination.in_place or not self.destination.force:
            return
        with locate(self.destination.path) as target:
            for home, entry in (output.components or {"": output.entry}).items():
                folder = target.child(home) if home else target
                names = folder.names() if folder.is_folder() else []
                old = [join_key(home, name) for name in names if _is_replaced_by(entry, name)]
                written = {*output.files, join_key(home, entry)}
                # Part of a set of shards is of no use, so the set is kept whole, with its index.
                if not written.issuperset(old):
                    self._set_aside |= {name: free_name(name, target) for name in old}
            if kept := [target.child(name).label for name in self._set_aside.values()]:
                self.notes.append(f"--force keeps the old weights as {list_text(kept)}.")

    @contextmanager
    def _staged(self, size_bytes: int) -> Iterator[str]:
        destination = self.destination
        try:
            with ExitStack() as stack:
                beside = destination.path
                if destination.remote:
                    beside = os.path.join(
                        stack.enter_context(tempfile.TemporaryDirectory()), "upload"
                    )
                check_space(os.path.dirname(os.path.abspath(beside)), size_bytes)
                yield stack.enter_context(atomic.staging_path(beside))
        except OSError as error:
            raise DoctorError(
                f"{destination.label} could not be written: {error.strerror or error}. The input "
                "and any earlier output are unchanged. Check the folder's permissions and free "
                "space."
            ) from error

    def _fill(self, sink: Sink, blueprint: Blueprint, name: str = "") -> None:
        with self.progress(f"writing {name}".strip(), blueprint.size_bytes) as advance:
            execute(blueprint, sink, self.crcs, self.engine, advance)
        sink.finish_in_background()

    def _add_companions(self, staged: str, written: list[str], output: FolderBlueprint) -> None:
        folder, destination = self.source.folder, self.destination
        entries = output.components or {"": output.entry}

        def is_replaced(path: str) -> bool:
            home, _, name = path.rpartition("/")
            return home in entries and _is_replaced_by(entries[home], name)

        of_input = {*folder.shards, folder.index_name, *output.companions} if folder else set()
        for name, component in folder.components.items() if folder else ():
            index = component.folder and component.folder.index_name
            of_input |= {join_key(name, index)} if index else set()
        if destination.in_place:
            for name in set(written) - of_input:
                if os.path.lexists(other := os.path.join(destination.path, name)):
                    raise DoctorError(
                        f"The result would replace {other}, which is not part of the input. "
                        "Nothing was changed. Move that file away, or use --out."
                    )
            atomic.fill_folder(destination.path, staged, of_input.__contains__, atomic.link_or_copy)
            for name in written:
                if os.path.exists(old := os.path.join(destination.path, name)):
                    atomic.copy_permissions(old, os.path.join(staged, name))
            return
        if not destination.remote and os.path.isdir(destination.path):
            atomic.fill_folder(destination.path, staged, is_replaced, atomic.link_or_copy)
            for name, aside in self._set_aside.items():
                if not os.path.isdir(old := os.path.join(destination.path, name)):
                    atomic.link_or_copy(old, os.path.join(staged, aside))
        if folder is None or is_web(self.place.address):
            return
        with locate(destination.path) as target:
            homes = {name: target.child(name) if name else target for name in entries}
            present = (join_key(n, f) for n, p in homes.items() if p.is_folder() for f in p.names())
            companions = Companions(any(map(is_replaced, present)), bool(output.components))
            companions.make_way(output.companions, staged, target)
            companions.copy(self.place, staged, target, {*of_input, *written, *_NO_COMPANIONS})
        self.notes += companions.notes()

    def _publish(self, staged: str, names: list[str], expected: Survey | None) -> None:
        destination = self.destination
        self.place.ensure_unchanged()
        # Windows cannot replace a file that is open.
        self.place.close()
        if destination.remote:
            from checkpoint_doctor.files.remote import RemotePlace, copy, remove, upload

            root = RemotePlace(destination.path)
            for name, aside in self._set_aside.items():
                copy(root.child(name), root.child(aside))
            for name in names:
                upload(
                    os.path.join(staged, name) if name else staged,
                    root.child(name) if name else root,
                )
            for name in self._set_aside.keys() - set(names):
                remove(root.child(name))
            return
        target = os.path.normpath(destination.path)
        is_folder = os.path.isdir(target)
        if is_folder:
            atomic.copy_folder_permissions(target, staged)
        elif destination.in_place:
            atomic.copy_permissions(target, staged)
        replace = (
            destination.force or destination.in_place or (is_folder and not os.listdir(target))
        )
        backup = back_up(target, staged) if destination.backup else None
        try:
            atomic.publish(staged, target, replace=replace, expected=expected)
        except DoctorError:
            # Nothing was replaced.
            if backup is not None:
                (atomic.remove_folder if is_folder else os.unlink)(backup)
            raise
        if backup not in (None, f"{target}.bak"):
            self.notes.append(f"{target}.bak exists already, so the input is kept as {backup}.")
