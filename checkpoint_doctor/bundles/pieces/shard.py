"""A numbered shard that was given without its folder or its index."""

from checkpoint_doctor.bundles.pieces.siblings import absent_beside
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.shard_names import absent_shards, number_of, series_of, with_number


def as_numbered_shard(place: Place) -> Piece | None:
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
