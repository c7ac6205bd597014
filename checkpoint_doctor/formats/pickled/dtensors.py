"""Reads what a pickled DTensor or ShardedTensor says about the whole that it is part of."""

from dataclasses import dataclass
from math import prod

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Tensor, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.formats.pickled.recognise import (
    PARAMETER,
    BrokenTensorError,
    dict_part,
    dims_of,
    recognise,
)
from checkpoint_doctor.formats.stated import SHAPE_ERRORS
from checkpoint_doctor.pickles.nodes import CallNode, Node, fields_of

_MOST_RANKS = 1 << 20


@dataclass(frozen=True, slots=True)
class Share:
    """One rank's part of a distributed tensor."""

    whole_shape: Dims
    # Whether this rank has every value, as with a replica.
    is_whole: bool = False
    rank: int | None = None
    ranks: range = range(0)


def share_of(tensor: Tensor) -> Share | None:
    kind = (tensor.subclass or "").rpartition(".")[2]
    if kind not in ("DTensor", "ShardedTensor"):
        return None
    try:
        shape, state = _shape_and_state(tensor)
        return _dtensor(tensor, shape, state) if kind == "DTensor" else _sharded(shape, state)
    except (*SHAPE_ERRORS, BrokenTensorError, DamageError):
        return Share(tensor.view.shape)


def _shape_and_state(tensor: Tensor) -> tuple[Dims, Node]:
    node = tensor.handle.node  # type: ignore[attr-defined]
    node = node.arguments[0] if node.path in PARAMETER else node
    _, _, arguments, state = node.arguments
    return dims_of(arguments[2]), state


def _dtensor(tensor: Tensor, shape: Dims, state: Node) -> Share:
    spec = fields_of(fields_of(dict_part(state))["_spec"])
    # A Partial has the whole shape, and is one term of a sum.
    summed = any(type(p) is CallNode and p.path.endswith("Partial") for p in spec["placements"])
    mesh = fields_of(spec["mesh"])
    sizes = _mesh_sizes(mesh)
    rank = 0
    for size, coordinate in zip(sizes, dims_of(mesh["_coordinate_on_dim"]), strict=True):
        rank = rank * size + coordinate
    count = prod(sizes)
    is_whole = tensor.view.shape == shape and (count == 1 or not summed)
    return Share(shape, is_whole, rank, range(min(count, _MOST_RANKS)))


def _mesh_sizes(mesh: dict[str, Node]) -> Dims:
    """torch has kept a mesh as a tensor of ranks, as one layout, and as a layout for each axis."""
    if "mesh" in mesh:
        return dims_of(mesh["mesh"].arguments[2])
    layout = fields_of(mesh["_layout"])
    axes = (
        [fields_of(axis)["shape"] for axis in layout["axes"]]
        if "axes" in layout
        else layout["shape"]
    )
    return tuple(prod(dims_of(axis if type(axis) is tuple else (axis,))) for axis in axes)


def _sharded(shape: Dims, state: Node) -> Share:
    group = fields_of(state[2])
    rank, count = dims_of((group["local_rank"], group["local_world_size"]))
    return Share(shape, count == 1, rank, range(min(count, _MOST_RANKS)))


def chunks_of(tensor: Tensor) -> list[tuple[Dims, View]] | None:
    """Return what this rank holds, with the corners in the whole; None if it has no such place."""
    shape, state = _shape_and_state(tensor)
    if (tensor.subclass or "").endswith("DTensor"):
        spec = fields_of(fields_of(dict_part(state))["_spec"])
        box = _box(shape, spec["placements"], fields_of(spec["mesh"]))
        (local,) = tensor.parts
        return [(box[0], local)] if box and (box[1] == local.shape or not local.numel) else None
    shards = (fields_of(dict_part(shard.state)) for shard in state[0])
    return [
        (dims_of(fields_of(dict_part(shard["metadata"].state))["shard_offsets"]), found.view)
        for shard in shards
        if (found := recognise(shard["tensor"]))
    ]


def _box(shape: Dims, placements: Node, mesh: dict[str, Node]) -> tuple[Dims, Dims] | None:
    """Each axis of the mesh cuts what the earlier ones left, as torch.chunk does."""
    cuts: dict[int, list[tuple[int, int, int]]] = {}
    where = zip(_mesh_sizes(mesh), dims_of(mesh["_coordinate_on_dim"]), strict=True)
    for placement, (count, position) in zip(placements, where, strict=True):
        if placement.path.endswith("Shard"):
            fields = fields_of(placement)
            (factor,) = dims_of((fields.get("split_factor", 1),))
            cuts.setdefault(range(len(shape))[fields["dim"]], []).append((count, position, factor))
        elif count > 1 and not placement.path.endswith("Replicate"):
            return None
    corner, size = [0] * len(shape), list(shape)
    for axis, steps in cuts.items():
        # FSDP over tensor parallelism comes first in the mesh, but cuts last.
        if steps[0][2] > 1 and steps[0][2] == prod(count for count, _, _ in steps[1:]):
            steps.append((*steps.pop(0)[:2], 1))
        for count, position, factor in steps:
            if factor > 1:
                return None
            length = -(-size[axis] // max(count, 1))
            start = min(position * length, size[axis])
            corner[axis], size[axis] = corner[axis] + start, min(length, size[axis] - start)
    return tuple(corner), tuple(size)
