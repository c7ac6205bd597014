"""One torch.save of DTensors or ShardedTensors from each rank, as FSDP leaves them."""

import re
from collections.abc import Iterator

from checkpoint_doctor.bundles.class_names import full_names
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pieces.copies import differing
from checkpoint_doctor.bundles.pieces.gathering import FETCH_THE_REST, Gathering, not_one_save
from checkpoint_doctor.bundles.pieces.siblings import MOST_PIECES, absent_beside, read_beside
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Fault, damage
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Tensor, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.dtensors import Share, chunks_of, share_of
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.registry import DTENSOR_FILES
from checkpoint_doctor.formats.torch_zip import TORCH_ZIP
from checkpoint_doctor.pickles.nodes import Node, Pickle
from checkpoint_doctor.pickles.substitute import substituted

_TENSOR = "torch.distributed.tensor"
_SHARDED = "torch.distributed._shard"
_CLASSES_BY_MODULE = {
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
_OWN_GLOBALS = full_names(_CLASSES_BY_MODULE)
_HINT = (
    "Each rank can resume from its own file. For the whole weights, load the pieces on as many "
    "ranks, and save get_model_state_dict with full_state_dict=True."
)
# Each series that is tried costs the reading of an index.
_MOST_SERIES = 8
_STEPS = ("step", "global_step", "epoch", "iteration")
# File names by the number in them.
_Series = dict[int, str]


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    shares = _shares_in(checkpoint)
    cut = [tensor for tensor, share in shares.items() if not share.is_whole]
    if (share := _widest_share(shares)) is None:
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
        own_globals=_OWN_GLOBALS,
    )


def _shares_in(checkpoint: Checkpoint) -> dict[Tensor, Share]:
    found = ((tensor, share_of(tensor)) for tensor in checkpoint.tensors if tensor.subclass)
    return {tensor: share for tensor, share in found if share is not None}


def _widest_share(shares: dict[Tensor, Share]) -> Share | None:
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
    """The number may be an epoch's. Each piece reads only the next, to keep this linear."""
    if not names:
        return False
    rank = min(names, key=lambda other: (other < (share.rank or 0), other))
    other = read_beside(place, names[rank])
    return other is not None and any(theirs.rank == rank for theirs in _shares_in(other).values())


def _series_in(names: list[str]) -> list[_Series]:
    """Programs name these files freely, so each number in a name may be the rank's."""
    found: dict[tuple[str, str], _Series] = {}
    for name in (name for name in names if name.endswith(TORCH_ZIP.suffixes)):
        for number in re.finditer("[0-9]{1,9}", name):
            around = name[: number.start()], name[number.end() :]
            found.setdefault(around, {})[int(number[0])] = name
    return [dict(sorted(series.items())) for series in found.values() if len(series) > 1]


def _is_numbered_by_rank(folder: Place, series: _Series) -> bool:
    """The number may also be an epoch's."""
    for number, name in list(series.items())[:2]:
        try:
            if (place := folder.child(name)).is_folder():
                return False
            share = _widest_share(_shares_in(read_file(place.open())))
        except ReadError:
            return False
        if share is None or share.rank != number:
            return False
    return True


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    tried = _series_in(names)
    sets = (
        [s for s in tried if _is_numbered_by_rank(folder, s)] if len(tried) <= _MOST_SERIES else []
    )
    optimizers = [series for series in sets if "optim" in min(series.values())]
    if len(sets) == len(optimizers) + 1:
        roles = ((s, Role.OPTIMIZER if s in optimizers else Role.PIECE) for s in sets)
        yield Contents({name: role for series, role in roles for name in series.values()})


def read(folder: Place, contents: Contents) -> Checkpoint:
    with Gathering(folder, contents, DTENSOR_FILES, _OWN_GLOBALS) as gathering:
        names = [name for name, role in contents.parts.items() if role is Role.PIECE]
        files = {name: gathering.piece(name) for name in names}
        _require_one_save(gathering, files, contents)
        first = files[names[0]]
        tensors = [{tensor.key: tensor for tensor in file.tensors} for file in files.values()]
        wholes: dict[int, Node] = {}
        made: dict[tuple[tuple[Dims, View], ...], View] = {}
        for tensor, share in _shares_in(first).items():
            saved = _chunks(tensor.key, [by_key[tensor.key] for by_key in tensors])
            chunks = gathering.placed(tensor.key, saved)
            # Tied keys have the same chunks, and stay tied.
            if (outline := tuple(chunks.items())) not in made:
                whole = gathering.tiled(tensor.key, share.whole_shape, chunks)
                made[outline] = gathering.stored(tensor.key, whole)
            assert isinstance(tensor.handle, Slot)
            wholes[id(tensor.handle.node)] = plain_tensor(made[outline])
        _compare_the_rest(gathering, first, tensors)
        assert isinstance(first.document, Pickle)
        root, named = substituted(first.document.root, lambda node: wholes.get(id(node), node))
        enter_pickle(gathering.listing, Pickle(root, globals=named))
        gathering.listing.storages += [s for file in files.values() for s in file.storages]
    return gathering.finished()


def _require_one_save(
    gathering: Gathering, files: dict[str, Checkpoint], contents: Contents
) -> None:
    shares = [_widest_share(_shares_in(file)) for file in files.values()]
    counts = {len(share.ranks) if share else 0 for share in shares}
    ranks = [f"rank {share.rank}" for share in shares if share]
    if len(counts) > 1 or len(set(ranks)) < len(files):
        raise not_one_save("{files} were not saved by one set of ranks.", files=list(files))
    count = max(counts)
    gathering.require([f"rank {rank}" for rank in range(count)], ranks)
    optimizers = [n for n, role in contents.parts.items() if role is Role.OPTIMIZER]
    if any(len(series) < count for series in _series_in(optimizers)):
        template = "{ranks} ranks saved this, and not all have their optimizer's file here."
        gathering.listing.report(Fault.SHARD_INDEX, template, FETCH_THE_REST, (), None, ranks=count)
    for key in _STEPS:
        if len({file.extras.get(key) for file in files.values()}) > 1:
            raise not_one_save("The ranks' files differ in `{key}`.", key=key)
    if len({frozenset(t.key for t in _shares_in(file)) for file in files.values()}) > 1:
        raise not_one_save("The ranks' files hold different tensors.")


def _compare_the_rest(
    gathering: Gathering, first: Checkpoint, ranks: list[dict[str, Tensor]]
) -> None:
    """The output has the first rank's plain tensors, and must lose none of the other ranks'."""
    shares = _shares_in(first)
    cut, with_weights = {tensor.key for tensor in shares}, {tensor.group for tensor in shares}
    plain = {key: t for rank in reversed(ranks) for key, t in rank.items() if key not in cut}
    # A rank's own loss beside the weights is no fault of the folder, but would be lost too.
    for severity in (Severity.ERROR, Severity.INFO):
        is_weight = severity is Severity.ERROR
        keys = [key for key, t in plain.items() if (t.group in with_weights) == is_weight]
        if absent := [key for key in keys if key not in ranks[0]]:
            gathering.listing.defects.append(differing(absent, severity))
        copies = ((k, [rank[k] for rank in ranks if k in rank]) for k in keys if k in ranks[0])
        gathering.require_equal(
            (
                (key, list(views))
                for key, tensors in copies
                for views in zip(*(t.parts or (t.view,) for t in tensors), strict=True)
                if any(view.storage for view in views)
            ),
            severity,
        )


def _chunks(key: str, tensors: list[Tensor]) -> list[tuple[Dims, View]]:
    chunks = []
    for tensor in tensors:
        held = chunks_of(tensor)
        if held is None:
            template = "{key} is a partial sum, or is cut in a way that is not gathered."
            hint = "Load the pieces on as many ranks, and save `full_tensor()` of each."
            raise damage(Fault.SHARD_INDEX, template, hint, key=key)
        chunks += held
    return chunks


RANK_FILES = BundleKind(name="rank-files", find=find, read=read, recognise=recognise)
