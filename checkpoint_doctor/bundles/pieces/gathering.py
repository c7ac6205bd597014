"""Builds the index of a whole from the indexes of its pieces, without reading their values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from checkpoint_doctor.bundles.interface import Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.copies import are_equal, differing, differs_by_design
from checkpoint_doctor.bundles.tiling import tiling_problem
from checkpoint_doctor.core.defects import DamageError, Defect, Fault, Remedy, damage
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, PickleFacts, Storage, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.interface import Format
from checkpoint_doctor.formats.pickled.recognise import BrokenTensorError
from checkpoint_doctor.formats.stated import SHAPE_ERRORS

if TYPE_CHECKING:
    from checkpoint_doctor.values.expression import Operand

FETCH_THE_REST = (
    "Each rank may have saved on its own machine: copy all their files into this folder. If they "
    "are lost, use an earlier checkpoint."
)
ONE_SAVE = "Put the files of one save, and no others, into the folder."


def not_one_save(template: str, **measured: Any) -> DamageError:
    return damage(Fault.SHARD_INDEX, template, ONE_SAVE, **measured)


class Gathering:
    """Use as a context manager: a DamageError in it becomes a defect, and leaves no tensors."""

    def __init__(
        self, folder: Place, contents: Contents, whole: Format, own_globals: Iterable[str] = ()
    ) -> None:
        self.folder = folder
        self.listing = Listing(whole.name)
        if others := [name for name in entry_points(folder.names()) if name not in contents.parts]:
            self.listing.notes.append(f"Not a part of this checkpoint: {list_text(others)}.")
        self._own_globals = frozenset(own_globals)
        self._globals: dict[str, None] = {}
        self._keys_by_storage: dict[Storage, list[str]] = {}
        self._copies: list[tuple[str, list[View]]] = []

    def __enter__(self) -> "Gathering":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, DamageError):
            defect = error.defect
        elif isinstance(error, (*SHAPE_ERRORS, BrokenTensorError)):
            template = "The pieces' own description of the whole is broken, or of an unknown kind."
            defect = Defect(Fault.MALFORMED, template, "Use the converter of the saving program.")
        else:
            return False
        size_bytes, defects = self.listing.size_bytes, [*self.listing.defects, defect]
        self.listing = Listing(self.listing.format, size_bytes, defects=defects)
        self._keys_by_storage, self._copies = {}, []
        return True

    def require(
        self, wanted: list[str], present: Iterable[str], hint: str = FETCH_THE_REST
    ) -> None:
        held = set(present)
        if absent := [name for name in wanted if name not in held]:
            template = "Of {pieces:,} pieces, the folder lacks {absent}."
            raise damage(Fault.SHARD_INDEX, template, hint, pieces=len(wanted), absent=absent)

    def piece(self, name: str, *, is_side_file: bool = False) -> Checkpoint:
        """Read one file. The classes in a side file are left to the rules, which open it too."""
        piece = read_file(self.folder.child(name).open())
        self.listing.size_bytes += piece.size_bytes
        for defect in piece.defects:
            named = replace(defect.within(name), keys=())
            if defect.remedy in (Remedy.NONE, Remedy.SALVAGE):
                hint = "Restore that file, or use an earlier checkpoint."
                raise DamageError(replace(named, hint=hint, remedy=Remedy.NONE, ways=()))
            self.listing.defects.append(named)
        if piece.pickle is not None and not is_side_file:
            self._globals |= {g: None for g in piece.pickle.globals if g not in self._own_globals}
        return piece

    def require_equal(
        self, copies: Iterable[tuple[str, list[View]]], severity: Severity = Severity.ERROR
    ) -> None:
        """Take each tensor or chunk that is gathered once, with the copies of all the ranks."""
        unequal = {key: views[0] for key, views in copies if views[1:] and not are_equal(views)}
        usual = [key for key, view in unequal.items() if differs_by_design(key, view)]
        if usual:
            self.listing.notes.append(
                f"Each rank keeps its own {list_text(usual)}. These are the first rank's."
            )
        if others := [key for key in unequal if key not in usual]:
            self.listing.defects.append(differing(others, severity))

    def placed(self, key: str, chunks: Iterable[tuple[Dims, View]]) -> dict[Dims, View]:
        """Keep one chunk for each corner. Ranks that replicate a tensor each save the same one."""
        copies: dict[Dims, list[View]] = {}
        for corner, view in sorted(chunks, key=lambda chunk: not chunk[1].numel):
            if view.numel or corner not in copies:
                copies.setdefault(corner, []).append(view)
        self._copies += [(key, views) for views in copies.values()]
        return {corner: views[0] for corner, views in copies.items()}

    def tiled(self, key: str, shape: Dims, chunks: Mapping[Dims, View]) -> "Operand":
        """Put each chunk at its corner. They must cover the shape exactly once."""
        from checkpoint_doctor.values.operations.concatenate import Tiled

        dtypes = {view.dtype for view in chunks.values()}
        if len(dtypes) != 1:
            raise not_one_save("The pieces of {key} differ in dtype.", key=key)
        filled = {corner: view for corner, view in chunks.items() if view.numel}
        if problem := tiling_problem(key, shape, [(c, view.shape) for c, view in filled.items()]):
            raise DamageError(replace(problem, hint=FETCH_THE_REST))
        for view in filled.values():
            if view.storage is None or not view.walkable:
                raise not_one_save("A piece of {key} has no values that can be read.", key=key)
            self._keys_by_storage.setdefault(view.storage, []).append(key)
        return Tiled(tuple(filled.values()), shape, dtypes.pop(), tuple(filled))

    def whole(self, key: str, view: View) -> "Operand":
        """Take a tensor that one piece holds entirely."""
        return self.tiled(key, view.shape, {(0,) * len(view.shape): view})

    def stored(self, key: str, expression: "Operand") -> View:
        """Give an expression a storage, whose bytes are computed when they are read."""
        from checkpoint_doctor.values.computed import stored

        view = stored(expression)
        assert view.storage is not None
        view.storage.name = key
        self.listing.storages.append(view.storage)
        return view

    def add(self, key: str, expression: "Operand") -> View:
        return self.listing.add(key, self.stored(key, expression)).view

    def finished(self) -> Checkpoint:
        listing = self.listing
        self.require_equal(self._copies)
        for storage, keys in self._keys_by_storage.items():
            storage.serves = tuple(dict.fromkeys(keys))
        listing.storages = list(dict.fromkeys([*self._keys_by_storage, *listing.storages]))
        known = listing.pickle.globals if listing.pickle else ()
        if names := tuple(dict.fromkeys([*known, *self._globals])):
            listing.pickle = PickleFacts(2, names, ())
        return listing.finished()
