"""Reads what a pickled DTensor or ShardedTensor says about the whole that it is part of."""

from dataclasses import dataclass
from math import prod

from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.formats.pickled.recognise import (
    PARAMETER,
    BrokenTensorError,
    dict_part,
    dims_of,
)
from checkpoint_doctor.formats.stated import SHAPE_ERRORS
from checkpoint_doctor.pickles.nodes import Call, Node, fields_of

_MOST_RANKS = 1 << 20


@dataclass(frozen=True, slots=True)
class Share:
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
        node = tensor.handle.node  # type: ignore[attr-defined]
        node = node.arguments[0] if node.path in PARAMETER else node
        _, _, arguments, state = node.arguments
        shape = dims_of(arguments[2])
        return _dtensor(tensor, shape, state) if kind == "DTensor" else _sharded(shape, state)
    except (*SHAPE_ERRORS, BrokenTensorError, DamageError):
        return Share(tensor.view.shape)


def _dtensor(tensor: Tensor, shape: Dims, state: Node) -> Share:
    spec = fields_of(fields_of(dict_part(state))["_spec"])
    # A Partial has the whole shape, and is one term of a sum.
    summed = any(type(p) is Call and p.path.endswith("Partial") for p in spec["placements"])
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
