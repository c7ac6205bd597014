"""What each rank writes through torch's HuggingFaceStorageWriter(save_distributed=True)."""

import json
from collections.abc import Iterator

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pieces.gathering import Gathering, not_one_save
from checkpoint_doctor.bundles.pieces.siblings import names_beside, read_beside
from checkpoint_doctor.bundles.tiling import tiling_problem
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.registry import RANK_SAFETENSORS
from checkpoint_doctor.formats.shard_names import RANK_FILE
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_dims
from checkpoint_doctor.values.boxes import Box

_OFFSETS = "DCP_SHARDING_INFO"
# In a larger set only the first piece reads all the others, or a check of it would be quadratic.
_MOST_READ_BY_EACH = 16
_HINT = (
    "Load the folder with torch.distributed.checkpoint's HuggingFaceStorageReader, or save with "
    "enable_consolidation=True."
)


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if _OFFSETS not in checkpoint.metadata:
        return None
    cut = tuple(key for key, (corner, _) in _boxes_in(checkpoint).items() if any(corner))
    named = RANK_FILE.fullmatch(place.name)
    if not (cut or named):
        return None
    return Piece(
        what="one rank's piece of torch's distributed safetensors",
        hint=_HINT,
        absent=_gaps(checkpoint, place),
        counted=False,
        of_one_rank=True,
        keys=cut,
    )


def notes_on_offsets(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The same writer states offsets, all zero, for tensors that are whole."""
    note = (
        "torch.distributed.checkpoint wrote this. The format cannot show whether its tensors "
        "are whole, or the first rank's pieces; --model can."
    )
    return (note,) if _OFFSETS in checkpoint.metadata else ()


def _boxes_in(checkpoint: Checkpoint) -> dict[str, Box]:
    try:
        stated = json.loads(checkpoint.metadata[_OFFSETS])
        return {
            t.key: (stated_dims(stated[t.key]["saved_offsets"]), t.view.shape)
            for t in checkpoint.tensors
        }
    except (*SHAPE_ERRORS, RecursionError, DamageError):
        return {}


def _gaps(checkpoint: Checkpoint, place: Place) -> tuple[str, ...]:
    """The whole shapes are stated nowhere, so only a gap between pieces shows a loss."""
    named = RANK_FILE.fullmatch(place.name)
    others = [found for name in names_beside(place) if (found := RANK_FILE.fullmatch(name))]
    if named is not None:
        numbers = {int(found["number"]) for found in others} | {int(named["number"])}
        if lost := [n for n in range(1, int(named["total"]) + 1) if n not in numbers]:
            return (f"the files numbered {lost[0]} of {int(named['total'])}",)
    # Every piece of one tensor is in a file of the same number.
    names = [
        f[0] for f in others if f[0] != place.name and (not named or f["number"] == named["number"])
    ]
    if len(names) > _MOST_READ_BY_EACH and min(names) < place.name:
        return ()
    boxes = {key: {box} for key, box in _boxes_in(checkpoint).items()}
    for name in names:
        other = read_beside(place, name)
        for key, box in _boxes_in(other).items() if other else ():
            boxes.get(key, set()).add(box)
    for key, held in boxes.items():
        if tiling_problem(key, _reach_of(held), [box for box in held if 0 not in box[1]]):
            return (f"the rest of {key}",)
    return ()


def _reach_of(boxes: set[Box]) -> Dims:
    ends = [[a + b for a, b in zip(*box, strict=False)] for box in boxes]
    return tuple(map(max, zip(*ends, strict=False)))


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    files = [found for name in names if (found := RANK_FILE.fullmatch(name))]
    # The first rank alone could be the whole or a small part of it, and stays a piece.
    if any(int(found["rank"]) > 1 for found in files):
        yield Contents({found[0]: Role.PIECE for found in files})


def read(folder: Place, contents: Contents) -> Checkpoint:
    files = [found for name in contents.parts if (found := RANK_FILE.fullmatch(name))]
    with Gathering(folder, contents, RANK_SAFETENSORS) as gathering:
        totals = {int(found["total"]) for found in files}
        if len(totals) > 1:
            raise not_one_save("The files' names count to {totals}.", totals=sorted(totals))
        numbers = {f"number {int(found['number'])}" for found in files}
        gathering.require([f"number {number}" for number in range(1, max(totals) + 1)], numbers)
        chunks: dict[str, list[tuple[Dims, View]]] = {}
        for found in files:
            piece = gathering.piece(found[0])
            boxes = _boxes_in(piece)
            for tensor in piece.tensors:
                chunks.setdefault(tensor.key, []).append((boxes[tensor.key][0], tensor.view))
        for key, saved in chunks.items():
            placed = gathering.placed(key, saved)
            shape = _reach_of({(corner, view.shape) for corner, view in placed.items()})
            gathering.add(key, gathering.tiled(key, shape, placed))
        gathering.listing.metadata["format"] = "pt"
        gathering.listing.notes.append(RANK_SAFETENSORS.once_gathered)
    return gathering.finished()


RANK_SAFETENSORS_FOLDER = BundleKind(
    name="rank-safetensors", find=find, read=read, recognise=recognise
)
