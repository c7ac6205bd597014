"""The parts that llama-gguf-split writes, read as the one file that they were."""

import re
from collections.abc import Iterator
from dataclasses import replace

from checkpoint_doctor.bundles.gathered.gathering import ONE_SAVE, Gathering, incomplete
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import entry_points
from checkpoint_doctor.bundles.pieces.split_gguf import lacking_from, part_names
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import DamageError, Remedy
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.gguf import GGUF
from checkpoint_doctor.formats.gguf_joining import joined

_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    own = [found for name in names if (found := _NAME.fullmatch(name)) and int(found[2]) > 1]
    # A projector for images goes with the model. Any other weights are a second checkpoint.
    others = [n for n in entry_points(names) if not _NAME.fullmatch(n) and "mmproj" not in n]
    if len({found.groups() for found in own}) == 1 and not others:
        yield Contents({found[0]: Role.PIECE for found in own})


def read(folder: Place, contents: Contents) -> Checkpoint:
    stem, total = next(
        found for name in contents.parts if (found := _NAME.fullmatch(name))
    ).groups()
    names = part_names(stem, int(total))
    with Gathering(folder, contents, GGUF) as gathering:
        gathering.require(
            names, contents.parts, f"the {int(total)} parts of this GGUF", "Download every part."
        )
        parts = [gathering.piece(name) for name in names]
        if lacking := lacking_from(parts, names):
            raise incomplete(f"The folder lacks {lacking[0]}.", ONE_SAVE)
        if gathering.listing.defects:
            # A part that llama.cpp refuses must not be made to look sound.
            raise DamageError(replace(gathering.listing.defects.pop(), remedy=Remedy.NONE))
        note = f"The {len(parts)} parts were joined, as `llama-gguf-split --merge` would."
        whole = read_file(joined(parts))
        return replace(
            whole, size_bytes=gathering.listing.size_bytes, notes=[*gathering.listing.notes, note]
        )
    return gathering.finished()


SPLIT_GGUF = BundleKind(name="split-gguf", find=find, read=read)
