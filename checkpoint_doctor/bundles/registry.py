"""Every kind of folder. To add one, write its module and list it here."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.distributed import DISTRIBUTED_FOLDER
from checkpoint_doctor.bundles.indexed_shards import INDEXED_SHARDS
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.misnamed_weights import MISNAMED_WEIGHTS
from checkpoint_doctor.bundles.pieces.rank_files import RANK_FILES
from checkpoint_doctor.bundles.pieces.rank_safetensors import RANK_SAFETENSORS_FOLDER
from checkpoint_doctor.bundles.pieces.split_gguf import SPLIT_GGUF
from checkpoint_doctor.bundles.pieces.tensor_parallel import TENSOR_PARALLEL_FOLDER
from checkpoint_doctor.bundles.pieces.zero import ZERO_RUN, ZERO_STEP
from checkpoint_doctor.bundles.pipeline import PIPELINE
from checkpoint_doctor.bundles.single_file import SINGLE_FILE
from checkpoint_doctor.bundles.training import (
    NAMED_ADAPTERS,
    SHARDED_SAVE,
    WITHOUT_WEIGHTS,
    state_among,
    with_state,
)
from checkpoint_doctor.bundles.unindexed_shards import UNINDEXED_SHARDS
from checkpoint_doctor.bundles.unzipped import UNZIPPED
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place

# A folder opens as the first of these that finds it, so the most particular come first.
KINDS: list[BundleKind] = [
    UNZIPPED,
    DISTRIBUTED_FOLDER,
    ZERO_STEP,
    RANK_SAFETENSORS_FOLDER,
    SPLIT_GGUF,
    PIPELINE,
    MISNAMED_WEIGHTS,
    INDEXED_SHARDS,
    UNINDEXED_SHARDS,
    SINGLE_FILE,
    RANK_FILES,
    TENSOR_PARALLEL_FOLDER,
    ZERO_RUN,
    SHARDED_SAVE,
    NAMED_ADAPTERS,
    WITHOUT_WEIGHTS,
]


def bundles_in(folder: Place, names: list[str]) -> Iterator[tuple[BundleKind, Contents]]:
    """What a trainer saved beside the weights joins the bundle that the folder opens as."""
    state = state_among(folder, names)
    rest = [name for name in names if name not in state or folder.child(name).is_folder()]
    for kind in KINDS:
        for contents in kind.find(folder, rest):
            yield kind, with_state(contents, state) if contents.is_default else contents
            state = {} if contents.is_default else state
    # A lone optimizer.pt is the folder's only checkpoint.
    for contents in SINGLE_FILE.find(folder, names) if state else ():
        yield SINGLE_FILE, contents


def bundle_entered_by(name: str) -> tuple[BundleKind, Contents] | None:
    return next(((kind, found) for kind in KINDS if (found := kind.entered_by(name))), None)


def may_be_in_a_bundle(name: str) -> bool:
    return any(kind.may_hold(name) for kind in KINDS)


def piece_in(checkpoint: Checkpoint, place: Place) -> Piece | None:
    return next(filter(None, (kind.recognise(checkpoint, place) for kind in KINDS)), None)
