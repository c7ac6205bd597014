"""The folder that torch's HuggingFaceStorageWriter(save_distributed=True) writes."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.gathered.gathering import ONE_SAVE, Gathering, incomplete
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pieces.rank_safetensors import boxes_in, reach_of
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.registry import RANK_SAFETENSORS
from checkpoint_doctor.formats.shard_names import RANK_FILE


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    own = [found for name in names if (found := RANK_FILE.fullmatch(name))]
    # The first rank alone could be the whole or a small part of it, and stays a piece.
    if any(int(found["rank"]) > 1 for found in own):
        yield Contents({found[0]: Role.PIECE for found in own})


def read(folder: Place, contents: Contents) -> Checkpoint:
    files = [found for name in contents.parts if (found := RANK_FILE.fullmatch(name))]
    with Gathering(folder, contents, RANK_SAFETENSORS) as gathering:
        totals = {int(found["total"]) for found in files}
        if len(totals) > 1:
            raise incomplete("The files' names count to different totals.", ONE_SAVE)
        numbers = {f"number {int(found['number'])}" for found in files}
        wanted = (f"number {number}" for number in range(1, max(totals) + 1))
        gathering.require(wanted, numbers, f"the {max(totals)} sets of files")
        chunks: dict[str, list[tuple[Dims, View]]] = {}
        for found in files:
            piece = gathering.piece(found[0])
            boxes = boxes_in(piece)
            for tensor in piece.tensors:
                chunks.setdefault(tensor.key, []).append((boxes[tensor.key][0], tensor.view))
        for key, saved in chunks.items():
            own = gathering.placed(key, saved)
            shape = reach_of({(corner, view.shape) for corner, view in own.items()})
            gathering.add(key, gathering.tiled(key, shape, own))
        gathering.listing.metadata["format"] = "pt"
        gathering.listing.notes.append(RANK_SAFETENSORS.once_gathered)
    return gathering.finished()


RANK_SAFETENSORS_FOLDER = BundleKind(name="rank-safetensors", find=find, read=read)
