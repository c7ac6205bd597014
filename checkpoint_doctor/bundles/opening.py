"""Reads whatever is at a path: a file, an index or a folder."""

from dataclasses import replace
from functools import cache, partial

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.rank_safetensors import notes_on_offsets
from checkpoint_doctor.bundles.pieces.shard import as_numbered_shard
from checkpoint_doctor.bundles.pieces.siblings import names_beside
from checkpoint_doctor.bundles.pretrained.components import INDEXES
from checkpoint_doctor.bundles.registry import bundle_entered_by, bundles_in, piece_in
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError, Defect
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Bundle, Checkpoint, Part
from checkpoint_doctor.core.model import Model, ModelIndex
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.files.place import Place, is_url
from checkpoint_doctor.formats.detect import read_file, unreadable


def open_checkpoint(
    place: Place, *, among_others: bool = False, model: Model | None = None
) -> Checkpoint:
    """Read a checkpoint, and find out whether it is only a piece of one."""
    checkpoint = read_checkpoint(place, model)
    piece = _as_piece(checkpoint, place)
    if piece is None:
        return replace(checkpoint, notes=[*checkpoint.notes, *notes_on_offsets(checkpoint)])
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
            checkpoint = _read_bundle_at(place, model) or read_file(place.open())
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


def _read_bundle_at(place: Place, model: Model | None) -> Checkpoint | None:
    """Return None for a file that stands for itself alone."""
    if place.is_folder():
        return _read_bundle(place, *_default_bundle(place), model)
    entered = bundle_entered_by(place.name)
    return _read_bundle(place.parent(), *entered) if entered else None


def _read_component(folder: Place) -> Checkpoint | None:
    """Read a pipeline's component, if it has weights. Of several variants, take the first."""
    names = [name for name in folder.names() if name not in INDEXES]
    others = entry_points(names)[1:]
    for chosen in (names, [name for name in names if name not in others]):
        for kind, contents in bundles_in(folder, chosen):
            if contents.is_default:
                try:
                    found = replace(_read_bundle(folder, kind, contents), path=folder.label)
                except DamageError as error:
                    return unreadable(error.defect, folder.label)
                # from_pretrained does not gather pieces.
                return found if found.folder else None
    return None


def _default_bundle(folder: Place) -> tuple[BundleKind, Contents]:
    names = folder.names()
    for kind, contents in bundles_in(folder, names):
        if contents.is_default:
            return kind, contents
    entries = entry_points(names)
    first = folder.child(entries[0]) if entries else folder
    if not first.is_folder() and (piece := _piece_alone(read_file(first.open()), first)):
        raise DoctorError(
            f"{folder.label} holds pieces, which are not read as a whole: {entries[0]} is "
            f"{piece.what}. {piece.hint} `ckpt-doctor check` on the folder looks at every piece."
        )
    held = f"several checkpoints ({list_text(entries)})" if entries else "no checkpoint"
    raise DoctorError(
        f"{folder.label} holds {held}. Name one file, or run `ckpt-doctor check` on the folder "
        "to look at all that is in it and below it."
    )


def _read_bundle(
    folder: Place, kind: BundleKind, contents: Contents, model: Model | None = None
) -> Checkpoint:
    inner = {name: _read_component(p) for name, p in kind.components(folder, contents).items()}
    contents = replace(contents, components={name: read for name, read in inner.items() if read})
    index = _index_of(model) if model and kind.read_for_model else None
    if index is not None and kind.read_for_model:
        checkpoint = kind.read_for_model(folder, contents, index)
    else:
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
    if beside := [part.name for part in parts if part.role is Role.COMPONENT]:
        notes.append(f"The values of {list_text(beside)} are examined only as files of their own.")
    return replace(checkpoint, bundle=Bundle(kind.name, parts, index is not None), notes=notes)


def _index_of(model: Model) -> ModelIndex | None:
    """A model that lacks arguments may still be built, once they are found from the checkpoint."""
    try:
        return model.index
    except DoctorError:
        return None


def _as_piece(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if checkpoint.folder is not None:
        # One rank's file is still a piece when an index lists it as a shard.
        folder = place if place.is_folder() else place.parent()
        shards = checkpoint.folder.shards.items()
        return next(filter(None, (piece_in(s, folder.child(name)) for name, s in shards)), None)
    if checkpoint.bundle is not None or not (checkpoint.tensors or checkpoint.metadata):
        return None
    piece = _piece_alone(checkpoint, place)
    if piece is None or piece.absent or piece.whole_path or not _is_gathered_by_its_folder(place):
        return piece
    hint = "Give the folder instead: it is read as a whole, and `fix` gathers it into one file."
    return replace(piece, hint=hint, whole_path=place.parent().label)


def _piece_alone(checkpoint: Checkpoint, place: Place) -> Piece | None:
    return piece_in(checkpoint, place) or as_numbered_shard(place)


def _is_gathered_by_its_folder(place: Place) -> bool:
    found = (c for _, c in bundles_in(place.parent(), names_beside(place)) if c.is_default)
    parts = next(found, Contents({})).parts
    return place.name in parts and Role.PIECE in parts.values()
