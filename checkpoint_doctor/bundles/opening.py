"""Reads whatever is at a path: a file, an index or a folder."""

from dataclasses import replace
from functools import cache, partial

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.registry import PIECES, RANK_PIECES, piece_in
from checkpoint_doctor.bundles.registry import bundle_entered_by, bundles_in
from checkpoint_doctor.core.bundle import Bundle, Part, Role
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.files.place import Place, is_url
from checkpoint_doctor.formats.detect import read_file, unreadable

# A bundle's reader leaves these to its rules, so its verdict does not cover their values.
_BESIDE_THE_WEIGHTS = (Role.OPTIMIZER, Role.TRAINER_STATE, Role.COMPONENT)


def open_checkpoint(place: Place, *, among_others: bool = False) -> Checkpoint:
    """Read a checkpoint, and find out whether it is only a piece of one."""
    checkpoint = read_checkpoint(place)
    piece = _as_piece(checkpoint, place)
    if piece is None:
        return checkpoint
    return replace(checkpoint, piece=replace(piece, among_others=among_others))


def needed_whole(checkpoint: Checkpoint) -> Checkpoint:
    """Count it as damage that a checkpoint is only a piece."""
    if checkpoint.piece is None:
        return checkpoint
    defects = [*checkpoint.defects, checkpoint.piece.as_defect()]
    return replace(checkpoint, piece=None, defects=defects)


def read_checkpoint(place: Place) -> Checkpoint:
    with collector_paused():
        try:
            if place.is_folder():
                checkpoint = _read_bundle(place, *_default_bundle(place))
            elif entered := bundle_entered_by(place.name):
                checkpoint = _read_bundle(place.parent(), *entered)
            else:
                checkpoint = read_file(place.open())
        except DamageError as error:
            checkpoint = unreadable(error.defect)
    defects = checkpoint.defects
    if place.address != place.label and is_url(place.address):
        # What a server sends in place of the file may repeat the request, and is quoted.
        defects = [
            replace(defect, message=without_credentials(defect.message, [place.address]))
            for defect in defects
        ]
    return replace(checkpoint, path=place.label, defects=defects)


def _default_bundle(folder: Place) -> tuple[BundleKind, Contents]:
    names = folder.names()
    for kind, contents in bundles_in(folder, names):
        if contents.is_default:
            return kind, contents
    entries = entry_points(names)
    if entries and (piece := open_checkpoint(folder.child(entries[0])).piece):
        raise DoctorError(
            f"{folder.label} holds pieces, which are not read as a whole: {entries[0]} is "
            f"{piece.what}. {piece.hint} `ckpt-doctor check` on the folder looks at every piece."
        )
    held = f"several checkpoints ({list_text(entries)})" if entries else "no checkpoint"
    raise DoctorError(
        f"{folder.label} holds {held}. Name one file, or run `ckpt-doctor check` on the folder "
        "to look at all that is in it and below it."
    )


def _read_bundle(folder: Place, kind: BundleKind, contents: Contents) -> Checkpoint:
    checkpoint = kind.read(folder, contents)
    shards = checkpoint.folder.shards if checkpoint.folder else {}
    roles = dict.fromkeys(shards, Role.WEIGHTS) | dict(contents.parts)

    def read_part(name: str) -> Checkpoint:
        return shards.get(name) or read_checkpoint(folder.child(name))

    parts = tuple(
        Part(name, role, folder.child(name).open, cache(partial(read_part, name)))
        for name, role in roles.items()
    )
    notes = list(checkpoint.notes)
    if beside := [part.name for part in parts if part.role in _BESIDE_THE_WEIGHTS]:
        notes.append(f"The values of {list_text(beside)} are examined only as files of their own.")
    return replace(checkpoint, bundle=Bundle(kind.name, parts), notes=notes)


def _as_piece(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if checkpoint.folder is None:
        is_file = checkpoint.bundle is None and (checkpoint.tensors or checkpoint.metadata)
        return piece_in(checkpoint, place, PIECES) if is_file else None
    folder = place if place.is_folder() else place.parent()
    shards = checkpoint.folder.shards.items()
    pieces = (piece_in(shard, folder.child(name), RANK_PIECES) for name, shard in shards)
    return next(filter(None, pieces), None)
