"""The parts that llama-gguf-split writes, read as the one file that they were."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.gathering import Gathering, not_one_save
from checkpoint_doctor.bundles.pieces.siblings import MOST_PIECES, absent_beside, read_beside
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError, Remedy
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.gguf import GGUF
from checkpoint_doctor.formats.gguf_joining import joined

_HINT = (
    "llama.cpp opens the first part, and needs all of them in one folder under their own names. "
    "`llama-gguf-split --merge` makes one file of them."
)
_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    total, number = _stated(checkpoint, "split.count"), _stated(checkpoint, "split.no") + 1
    if total < 2:
        return None
    what = f"part {number} of {total} of a split GGUF"
    named = re.fullmatch(rf"(.*)-{number:05d}-of-{total:05d}\.gguf", place.name)
    if named is None or total > MOST_PIECES:
        absent = (f"the others, as this one's name lacks -{number:05d}-of-{total:05d}.gguf",)
        return Piece(what=what, hint=_HINT, absent=absent)
    names = _part_names(named[1], total)
    lost = absent_beside(place, names)
    if number == 1 and not lost:
        lost = _lacking_from([checkpoint, *(read_beside(place, n) for n in names[1:])], names)
    return Piece(what=what, hint=_HINT, absent=lost)


def _part_names(stem: str, total: int) -> list[str]:
    return [f"{stem}-{number:05d}-of-{total:05d}.gguf" for number in range(1, total + 1)]


def _stated(checkpoint: Checkpoint, key: str) -> int:
    value = checkpoint.metadata.get(key, "")
    return int(value) if value.isdecimal() else 0


def _lacking_from(parts: Sequence[Checkpoint | None], names: list[str]) -> tuple[str, ...]:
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


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    parts = [found for name in names if (found := _NAME.fullmatch(name)) and int(found[2]) > 1]
    # A projector for images goes with the model. Any other weights are a second checkpoint.
    others = [n for n in entry_points(names) if not _NAME.fullmatch(n) and "mmproj" not in n]
    if len({found.groups() for found in parts}) == 1 and not others:
        yield Contents({found[0]: Role.PIECE for found in parts})


def read(folder: Place, contents: Contents) -> Checkpoint:
    stem, total = next(
        found for name in contents.parts if (found := _NAME.fullmatch(name))
    ).groups()
    names = _part_names(stem, int(total))
    with Gathering(folder, contents, GGUF) as gathering:
        gathering.require(names, contents.parts, "Download every part.")
        parts = [gathering.piece(name) for name in names]
        if lacking := _lacking_from(parts, names):
            raise not_one_save("The folder lacks {absent}.", absent=list(lacking))
        if gathering.listing.defects:
            # A part that llama.cpp refuses must not be made to look sound.
            raise DamageError(replace(gathering.listing.defects.pop(), remedy=Remedy.NONE))
        whole, listing = read_file(joined(parts)), gathering.listing
        return replace(whole, size_bytes=listing.size_bytes, notes=listing.notes)
    return gathering.finished()


SPLIT_GGUF = BundleKind(name="split-gguf", find=find, read=read, recognise=recognise)
