"""What each rank writes through torch's HuggingFaceStorageWriter(save_distributed=True)."""

import json

from checkpoint_doctor.bundles.pieces.siblings import names_beside, read_beside
from checkpoint_doctor.bundles.tiling import Box, tiling_problem
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.shard_names import RANK_FILE
from checkpoint_doctor.formats.stated import SHAPE_ERRORS, stated_dims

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
    cut = tuple(key for key, (corner, _) in boxes_in(checkpoint).items() if any(corner))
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


def doubts(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The same writer states offsets, all zero, for tensors that are whole."""
    note = (
        "torch.distributed.checkpoint wrote this. The format cannot show whether its tensors "
        "are whole, or the first rank's pieces; --model can."
    )
    return (note,) if _OFFSETS in checkpoint.metadata else ()


def boxes_in(checkpoint: Checkpoint) -> dict[str, Box]:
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
    own = RANK_FILE.fullmatch(place.name)
    others = [found for name in names_beside(place) if (found := RANK_FILE.fullmatch(name))]
    if own is not None:
        numbers = {int(found["number"]) for found in others} | {int(own["number"])}
        if lost := [n for n in range(1, int(own["total"]) + 1) if n not in numbers]:
            return (f"the files numbered {lost[0]} of {int(own['total'])}",)
    # Every piece of one tensor is in a file of the same number.
    names = [
        f[0] for f in others if f[0] != place.name and (not own or f["number"] == own["number"])
    ]
    if len(names) > _MOST_READ_BY_EACH and min(names) < place.name:
        return ()
    boxes = {key: {box} for key, box in boxes_in(checkpoint).items()}
    for name in names:
        other = read_beside(place, name)
        for key, box in boxes_in(other).items() if other else ():
            boxes.get(key, set()).add(box)
    for key, held in boxes.items():
        if problem := tiling_problem(reach_of(held), [box for box in held if 0 not in box[1]]):
            return (f"the rest of {key} ({problem})",)
    return ()


def reach_of(boxes: set[Box]) -> Dims:
    ends = [[a + b for a, b in zip(*box, strict=False)] for box in boxes]
    return tuple(map(max, zip(*ends, strict=False)))
