"""Reads whatever is at a path: a file, an index or a folder."""

from dataclasses import replace

from checkpoint_doctor.bundles.pieces.rank_safetensors import doubts
from checkpoint_doctor.bundles.pieces.registry import PIECES, RANK_PIECES, piece_in
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError, Defect
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import Model
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.files.place import Place, is_url
from checkpoint_doctor.formats.detect import read_file, unreadable
from checkpoint_doctor.formats.naming import WEIGHT_SUFFIXES


def open_checkpoint(
    place: Place, *, among_others: bool = False, model: Model | None = None
) -> Checkpoint:
    """Read a checkpoint, and find out whether it is only a piece of one."""
    checkpoint = read_checkpoint(place, model)
    piece = _as_piece(checkpoint, place)
    if piece is None:
        return replace(checkpoint, notes=[*checkpoint.notes, *doubts(checkpoint)])
    return replace(checkpoint, piece=replace(piece, among_others=among_others))


def require_own_weights(checkpoint: Checkpoint) -> None:
    """A save of named adapters has all its weights in inner folders."""
    inner = checkpoint.bundle.having(Role.FURTHER_MODEL) if checkpoint.bundle else []
    if inner and not (checkpoint.tensors or checkpoint.defects):
        raise DoctorError(
            f"{checkpoint.path} has its weights in {list_text(part.name for part in inner)}. "
            "Give the path of one of those."
        )


def needed_whole(checkpoint: Checkpoint) -> Checkpoint:
    """Turn being only a piece into a defect, for commands that need the whole checkpoint."""
    require_own_weights(checkpoint)
    if checkpoint.piece is None:
        return checkpoint
    defects = [*checkpoint.defects, checkpoint.piece.as_defect()]
    return replace(checkpoint, piece=None, defects=defects)


def read_checkpoint(place: Place, model: Model | None = None) -> Checkpoint:
    with collector_paused():
        try:
            checkpoint = _read_bundle(place, model) or read_file(place.open())
        except DamageError as error:
            checkpoint = unreadable(error.defect)
    defects = checkpoint.defects
    if place.address != place.label and is_url(place.address):
        # What a server sends in place of the file may repeat the request, and is quoted.
        defects = [_without_secrets(defect, place.address) for defect in defects]
    return replace(checkpoint, path=place.label, defects=defects)


def _without_secrets(defect: Defect, url: str) -> Defect:
    def cleaned(value: object) -> object:
        if isinstance(value, list):
            return list(map(cleaned, value))
        return without_credentials(value, [url]) if isinstance(value, str) else value

    return replace(defect, measured={name: cleaned(v) for name, v in defect.measured.items()})


def _read_bundle(place: Place, model: Model | None) -> Checkpoint | None:
    # Importing every kind of folder would take longer than listing a small file.
    if place.name.endswith(WEIGHT_SUFFIXES) and not place.is_folder():
        return None
    from checkpoint_doctor.bundles.reading import read_bundle_at

    return read_bundle_at(place, model)


def _as_piece(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if checkpoint.folder is None:
        is_file = checkpoint.bundle is None and (checkpoint.tensors or checkpoint.metadata)
        piece = piece_in(checkpoint, place, PIECES) if is_file else None
        return piece and _pointing_at_its_folder(piece, place)
    folder = place if place.is_folder() else place.parent()
    shards = checkpoint.folder.shards.items()
    pieces = (piece_in(shard, folder.child(name), RANK_PIECES) for name, shard in shards)
    return next(filter(None, pieces), None)


def _pointing_at_its_folder(piece: Piece, place: Place) -> Piece:
    from checkpoint_doctor.bundles.reading import is_gathered_from

    if piece.absent or piece.whole_path or not is_gathered_from(place):
        return piece
    hint = "Give the folder instead: it is read as a whole, and `fix` gathers it into one file."
    return replace(piece, hint=hint, whole_path=place.parent().label)
