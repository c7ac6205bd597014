"""Reads whatever is at a path: a file, an index or a folder."""

from dataclasses import replace

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.suffixes import WEIGHT_SUFFIXES
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.files.place import Place, is_url
from checkpoint_doctor.formats.bounds import check_bounds
from checkpoint_doctor.formats.detect import read_file, unreadable
from checkpoint_doctor.formats.folders import sharded
from checkpoint_doctor.formats.folders.pieces.registry import PIECES, RANK_PIECES, piece_in
from checkpoint_doctor.formats.folders.shard_names import group_by_series, is_index
from checkpoint_doctor.formats.folders.unzipped import is_unzipped, read_unzipped

# The order in which from_pretrained looks.
PREFERRED_NAMES = [
    f"{stem}{ending}"
    for stem in (
        "model.safetensors",
        "diffusion_pytorch_model.safetensors",
        "adapter_model.safetensors",
        "pytorch_model.bin",
        "diffusion_pytorch_model.bin",
        "adapter_model.bin",
    )
    for ending in ("", ".index.json")
]


def open_checkpoint(place: Place, *, among_others: bool = False) -> Checkpoint:
    """Read a checkpoint, and find out whether it is only a piece of one."""
    checkpoint = read_checkpoint(place)
    if checkpoint.folder is not None:
        folder = place if place.is_folder() else place.parent()
        shards = checkpoint.folder.shards.items()
        pieces = (piece_in(shard, folder.child(name), RANK_PIECES) for name, shard in shards)
        checkpoint.piece = next(filter(None, pieces), None)
    elif checkpoint.tensors or checkpoint.metadata:
        checkpoint.piece = piece_in(checkpoint, place, PIECES)
    if checkpoint.piece is not None:
        checkpoint.piece = replace(checkpoint.piece, among_others=among_others)
    return checkpoint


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
                checkpoint = _read_folder(place)
            elif is_index(place.name):
                checkpoint = sharded.read_indexed(place.parent(), place.name)
            else:
                checkpoint = read_file(place.open())
        except DamageError as error:
            checkpoint = unreadable(error.defect)
    checkpoint.path = place.label
    if place.address != place.label and is_url(place.address):
        # What a server sends in place of the file may repeat the request, and is quoted.
        checkpoint.defects = [
            replace(defect, message=without_credentials(defect.message, [place.address]))
            for defect in checkpoint.defects
        ]
    return checkpoint


def is_distributed(names: list[str]) -> bool:
    return names == [".metadata"] or any(name.endswith(".distcp") for name in names)


def only_unindexed_shards(names: list[str]) -> bool:
    """Tell whether one series of shards, without its index, is the folder's checkpoint."""
    claimed = any(is_index(name) or name in PREFERRED_NAMES for name in names)
    return not claimed and len(group_by_series(names)) == 1


def entry_points(names: list[str]) -> list[str]:
    """Return a folder's indexes and its weight files that are no shards, the preferred first."""
    in_series = {name for members in group_by_series(names).values() for name in members}
    found = [
        n for n in names if is_index(n) or (n.endswith(WEIGHT_SUFFIXES) and n not in in_series)
    ]
    return sorted(
        found,
        key=lambda n: PREFERRED_NAMES.index(n) if n in PREFERRED_NAMES else len(PREFERRED_NAMES),
    )


def _read_folder(folder: Place) -> Checkpoint:
    names = folder.names()
    if len(names) == 1 and folder.child(names[0]).is_folder():
        # Unzipping adds a level.
        inner = folder.child(names[0])
        folder, names = (inner, inner.names()) if is_unzipped(inner.names()) else (folder, names)
    if is_distributed(names) or is_unzipped(names):
        from checkpoint_doctor.formats.folders.distributed import read_distributed

        checkpoint = (
            read_unzipped(folder) if is_unzipped(names) else read_distributed(folder, names)
        )
        check_bounds(checkpoint)
        return checkpoint
    return _read_model_folder(folder, names)


def _read_model_folder(folder: Place, names: list[str]) -> Checkpoint:
    entries, series = entry_points(names), group_by_series(names)
    indexes = [name for name in entries if is_index(name)]
    if entries and entries[0] in PREFERRED_NAMES:
        chosen = entries[0]
    elif only_unindexed_shards(names):
        return sharded.read_unindexed(folder, *next(iter(series.items())))
    elif len(indexes or entries) == 1:
        chosen = (indexes or entries)[0]
    else:
        held = f"several checkpoints ({list_text(entries)})" if entries else "no checkpoint"
        raise DoctorError(
            f"{folder.label} holds {held}. Name one file, or run `ckpt-doctor check` on the folder "
            "to look at all that is in it and below it."
        )
    if is_index(chosen):
        checkpoint = sharded.read_indexed(folder, chosen)
    else:
        checkpoint = sharded.read_single(folder, chosen)
    assert checkpoint.folder is not None
    shards = [name for members in series.values() for name in members]
    if others := [n for n in entries + shards if n != chosen and n not in checkpoint.folder.shards]:
        checkpoint.notes.append(f"{chosen} was read; {list_text(others)} in the same folder not.")
    return checkpoint
