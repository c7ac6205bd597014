"""The parts that llama-gguf-split writes."""

import re
from collections.abc import Sequence

from checkpoint_doctor.bundles.pieces.siblings import (
    MOST_PIECES,
    absent_beside,
    read_beside,
)
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place

_HINT = (
    "llama.cpp opens the first part, and needs all of them in one folder under their own names. "
    "`llama-gguf-split --merge` makes one file of them."
)


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    total, number = _stated(checkpoint, "split.count"), _stated(checkpoint, "split.no") + 1
    if total < 2:
        return None
    what = f"part {number} of {total} of a split GGUF"
    named = re.fullmatch(rf"(.*)-{number:05d}-of-{total:05d}\.gguf", place.name)
    if named is None or total > MOST_PIECES:
        absent = (f"the others, as this one's name lacks -{number:05d}-of-{total:05d}.gguf",)
        return Piece(what=what, hint=_HINT, absent=absent)
    names = part_names(named[1], total)
    lost = absent_beside(place, names)
    if number == 1 and not lost:
        lost = lacking_from([checkpoint, *(read_beside(place, n) for n in names[1:])], names)
    return Piece(what=what, hint=_HINT, absent=lost)


def part_names(stem: str, total: int) -> list[str]:
    return [f"{stem}-{number:05d}-of-{total:05d}.gguf" for number in range(1, total + 1)]


def _stated(checkpoint: Checkpoint, key: str) -> int:
    value = checkpoint.metadata.get(key, "")
    return int(value) if value.isdecimal() else 0


def lacking_from(parts: Sequence[Checkpoint | None], names: list[str]) -> tuple[str, ...]:
    """Say what is missing if these parts are not one whole split. llama.cpp checks the same."""
    keys, expected = list[str](), 0
    for position, (name, part) in enumerate(zip(names, parts, strict=True)):
        if part is None or _stated(part, "split.no") != position:
            return (f"the real part {position + 1} ({name} holds something else)",)
        keys += [tensor.key for tensor in part.tensors]
        expected = expected or _stated(part, "split.tensors.count")
    expected = expected or len(keys)
    if len(keys) == len(set(keys)) == expected:
        return ()
    return (f"parts that hold each of its {expected:,} tensors once",)
