"""One rank's torch.save of DTensors or ShardedTensors, as under FSDP or tensor parallelism."""

import re
from collections.abc import Iterator

from checkpoint_doctor.bundles.class_names import full_names
from checkpoint_doctor.bundles.pieces.siblings import (
    MOST_PIECES,
    absent_beside,
    read_beside,
)
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.pickled.dtensors import Share, share_of

_TENSOR = "torch.distributed.tensor"
_SHARDED = "torch.distributed._shard"
_OWN_NAMES = {
    _TENSOR: "DTensor",
    f"{_TENSOR}._dtensor_spec": "DTensorSpec TensorMeta ShardOrderEntry",
    f"{_TENSOR}.placement_types": "Shard Replicate Partial _StridedShard",
    "torch.distributed._tensor.api": "DTensor",
    "torch.distributed._tensor.placement_types": "DTensorSpec TensorMeta Shard Replicate",
    "torch.distributed.device_mesh": "DeviceMesh",
    "torch.distributed._mesh_layout": "_MeshLayout _FlatLayout",
    f"{_SHARDED}.metadata": "ShardMetadata",
    f"{_SHARDED}.sharded_tensor.api": "ShardedTensor ShardedTensor.ProcessGroupState",
    f"{_SHARDED}.sharded_tensor.shard": "Shard",
    f"{_SHARDED}.sharded_tensor.metadata": "ShardedTensorMetadata TensorProperties "
    "MEM_FORMAT_ENCODING",
    f"{_SHARDED}.sharding_spec.chunk_sharding_spec": "ChunkShardingSpec",
    "torch.distributed.remote_device": "_remote_device",
}
OWN_GLOBALS = full_names(_OWN_NAMES)
_HINT = (
    "Each rank can resume from its own file. For the whole weights, load the pieces on as many "
    "ranks, and save get_model_state_dict with full_state_dict=True."
)


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    shares = shares_in(checkpoint)
    cut = [tensor for tensor, share in shares.items() if not share.is_whole]
    if (share := widest_share(shares)) is None:
        return None
    what = "one rank's piece" if share.rank is None else f"rank {share.rank}'s piece"
    what += f" of a state that {len(share.ranks) or 'several'} ranks share"
    if smaller := next((t for t in cut if t.view.shape != shares[t].whole_shape), None):
        held, whole = dims_text(smaller.view.shape), dims_text(shares[smaller].whole_shape)
        what += f" ({smaller.key} holds {held} of {whole})"
    return Piece(
        what=what,
        hint=_HINT,
        absent=_absent(place, share),
        of_one_rank=True,
        keys=tuple(tensor.key for tensor in cut),
        own_globals=OWN_GLOBALS,
    )


def shares_in(checkpoint: Checkpoint) -> dict[Tensor, Share]:
    found = ((tensor, share_of(tensor)) for tensor in checkpoint.tensors if tensor.subclass)
    return {tensor: share for tensor, share in found if share is not None}


def widest_share(shares: dict[Tensor, Share]) -> Share | None:
    """Return the share that involves the most ranks; None if this rank has every tensor whole."""
    is_cut = any(not share.is_whole for share in shares.values())
    return max(shares.values(), key=lambda share: len(share.ranks)) if is_cut else None


def _absent(place: Place, share: Share) -> tuple[str, ...]:
    """Programs name these files freely, so each number in the name is tried as the rank's."""
    fewest = None
    others = [rank for rank in share.ranks[:MOST_PIECES] if rank != share.rank]
    for start, digits, end in _numbers_in(place.name, share.rank):
        # `10` may be padded with zeros for the other ranks, or not.
        for width in sorted({len(digits) if digits.startswith("0") else 1, len(digits)}):
            names = {rank: f"{start}{rank:0{width}d}{end}" for rank in others}
            absent = absent_beside(place, names.values())
            if not absent and _next_rank_agrees(place, share, names):
                return ()
            if absent and (fewest is None or len(absent) < len(fewest)):
                fewest = absent
    return fewest or ("the other ranks' files",)


def _numbers_in(name: str, rank: int | None) -> Iterator[tuple[str, str, str]]:
    for found in reversed(list(re.finditer("[0-9]+", name))):
        if int(found[0]) == rank:
            yield name[: found.start()], found[0], name[found.end() :]


def _next_rank_agrees(place: Place, share: Share, names: dict[int, str]) -> bool:
    """The number may be an epoch's. Each piece reads only the next, which closes a ring."""
    if not names:
        return False
    rank = min(names, key=lambda other: (other < (share.rank or 0), other))
    other = read_beside(place, names[rank])
    return other is not None and any(theirs.rank == rank for theirs in shares_in(other).values())
