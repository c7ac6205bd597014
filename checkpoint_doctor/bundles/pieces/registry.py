"""Every kind of piece. To add one, write its module and list it here."""

from collections.abc import Callable

from checkpoint_doctor.bundles.pieces import (
    rank_files,
    rank_safetensors,
    shard,
    split_gguf,
    tensor_parallel,
    zero,
)
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place

Recogniser = Callable[[Checkpoint, Place], Piece | None]

# A file of these kinds is still a piece when an index lists it as a shard.
RANK_PIECES: tuple[Recogniser, ...] = (
    rank_safetensors.recognise,
    zero.recognise,
    rank_files.recognise,
    tensor_parallel.recognise,
    split_gguf.recognise,
)
PIECES: tuple[Recogniser, ...] = (*RANK_PIECES, shard.recognise)


def piece_in(checkpoint: Checkpoint, place: Place, kinds: tuple[Recogniser, ...]) -> Piece | None:
    return next(filter(None, (recognise(checkpoint, place) for recognise in kinds)), None)
