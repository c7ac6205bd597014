"""One file of a folder that is read as a whole: a numbered shard, or a rank's chunks."""

from checkpoint_doctor.bundles.pieces.siblings import absent_beside
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.shard_names import (
    absent_shards,
    number_of,
    series_of,
    with_number,
)


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if place.name.endswith(".distcp"):
        absent = absent_beside(place, [".metadata"])
        return Piece(
            what="one rank's chunks of a torch.distributed.checkpoint folder",
            hint="Give the folder instead.",
            absent=absent,
            counted=False,
            whole_path=None if absent else place.parent().label,
        )
    series = series_of(place.name)
    if series is None or (series.total, number_of(place.name)) == (1, 1):
        return None
    index = series.name.index_file(series.suffix)
    possible = [with_number(place.name, number) for number in range(series.total + 1)]
    lacking = set(absent_beside(place, [index, *possible]))
    absent = absent_shards([place.name, *(name for name in possible if name not in lacking)])
    whole = place.parent() if index in lacking else place.parent().child(index)
    return Piece(
        what=f"shard {number_of(place.name)} of {series.total}",
        hint="Give the folder of all the shards, or their index, instead.",
        absent=absent,
        whole_path=None if absent else whole.label,
    )
