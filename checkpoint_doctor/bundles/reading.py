"""Reads a folder, or the file that stands for one, as the kind of bundle that it is."""

from dataclasses import replace
from functools import cache, partial

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.registry import PIECES, piece_in
from checkpoint_doctor.bundles.pieces.siblings import names_beside
from checkpoint_doctor.bundles.pretrained.components import INDEXES
from checkpoint_doctor.bundles.registry import bundle_entered_by, bundles_in
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Bundle, Checkpoint, Part
from checkpoint_doctor.core.model import Model, ModelIndex
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file, unreadable

# Parts with these roles hold weights that the bundle's reader does not open, and a note says so.
_BESIDE_THE_WEIGHTS = (Role.COMPONENT,)


def read_bundle_at(place: Place, model: Model | None = None) -> Checkpoint | None:
    """Return None for a file that stands for itself alone."""
    if place.is_folder():
        return _read_bundle(place, *_default_bundle(place), model)
    entered = bundle_entered_by(place.name)
    return _read_bundle(place.parent(), *entered) if entered else None


def is_gathered_from(place: Place) -> bool:
    """Tell whether this file is a piece of the checkpoint that its folder opens as."""
    folder = place.parent()
    found = (c for _, c in bundles_in(folder, names_beside(place)) if c.is_default)
    parts = next(found, Contents({})).parts
    return place.name in parts and Role.PIECE in parts.values()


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
    if entries and (piece := _piece_at(folder.child(entries[0]))):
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
    contents = replace(contents, components={n: own for n, own in inner.items() if own is not None})
    index = _index_of(model) if model and kind.read_for_model else None
    if index is not None and kind.read_for_model:
        checkpoint = kind.read_for_model(folder, contents, index)
    else:
        checkpoint = kind.read(folder, contents)
    shards = checkpoint.folder.shards if checkpoint.folder else {}
    roles = dict.fromkeys(shards, Role.WEIGHTS) | dict(contents.parts)

    def read_part(name: str) -> Checkpoint:
        return shards.get(name) or _read_part(folder.child(name))

    parts = tuple(
        Part(name, role, folder.child(name).open, cache(partial(read_part, name)))
        for name, role in roles.items()
    )
    notes = list(checkpoint.notes)
    if beside := [part.name for part in parts if part.role in _BESIDE_THE_WEIGHTS]:
        notes.append(f"The values of {list_text(beside)} are examined only as files of their own.")
    return replace(checkpoint, bundle=Bundle(kind.name, parts, index is not None), notes=notes)


def _index_of(model: Model) -> ModelIndex | None:
    """A model that lacks arguments may still be built, once they are found from the checkpoint."""
    try:
        return model.index
    except DoctorError:
        return None


def _read_part(place: Place) -> Checkpoint:
    try:
        checkpoint = read_bundle_at(place) or read_file(place.open())
    except DamageError as error:
        checkpoint = unreadable(error.defect)
    return replace(checkpoint, path=place.label)


def _piece_at(place: Place) -> Piece | None:
    return None if place.is_folder() else piece_in(read_file(place.open()), place, PIECES)
