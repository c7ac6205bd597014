"""A vision transformer's table of positions, for images or windows of another size."""

from collections.abc import Iterator
from math import isqrt, prod
from typing import NamedTuple

from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.index import Form, Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move, Pair
from checkpoint_doctor.matching.known_names import POSITION_TABLES
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import ShapeDifference, other_sizes, patch_layer_for

# The class token, a distillation token and registers come before the patches.
_MOST_OTHER_TOKENS = 9
# Swin and BEiT keep a bias for each offset between two patches. BEiT has three more, at the end.
_RELATIVE = "relative_position_bias_table"


class _Grid(NamedTuple):
    term: Term
    before: Dims
    after: Dims


def _resampled(grid: Term, first_axis: int, sizes: Dims) -> Term:
    for axis, size in enumerate(sizes, first_axis):
        grid = formula("resample", grid, axis=axis, size=size, mode="cubic")
    return grid


def _from_planes(tensor: Tensor, wanted: Dims) -> _Grid | None:
    """The table is an image itself, with its channels first or last."""
    shape = tensor.view.shape
    for axis, channels in ((1, 3), (2, 1)):
        if shape[0] == wanted[0] == 1 and shape[channels] == wanted[channels]:
            before, after = shape[axis : axis + 2], wanted[axis : axis + 2]
            resampled = _resampled(tensor.key, axis, after)
            return _Grid(formula("cast", resampled, dtype=tensor.view.dtype.name), before, after)
    return None


def _from_rows(tensor: Tensor, wanted: Dims, others_last: bool) -> _Grid | None:
    """The table has a row for each patch of a square, and a few for other tokens."""
    (*_, rows, width), count = tensor.view.shape, wanted[-2]
    if prod(wanted[:-2]) != 1 or tensor.view.numel != rows * wanted[-1] or width != wanted[-1]:
        return None
    for others in range(min(_MOST_OTHER_TOKENS, rows - 1, count - 1) + 1):
        old, new = isqrt(rows - others), isqrt(count - others)
        if (old * old, new * new) == (rows - others, count - others):
            break
    else:
        return None
    table = formula("reshape", tensor.key, shape=(rows, width))
    first, kept = (0, old * old) if others_last else (others, 0)
    patches: Term = formula("slice", table, axis=0, start=first, stop=first + old * old)
    patches = _resampled(formula("reshape", patches, shape=(old, old, width)), 0, (new, new))
    patches = formula(
        "cast", formula("reshape", patches, shape=(-1, width)), dtype=tensor.view.dtype.name
    )
    if others:
        tokens = formula("slice", table, axis=0, start=kept, stop=kept + others)
        patches = formula(
            "concatenate", *((patches, tokens) if others_last else (tokens, patches)), axis=0
        )
    return _Grid(formula("reshape", patches, shape=wanted), (old, old), (new, new))


def _grid(pair: Pair, model: ModelIndex) -> _Grid | None:
    tensor, wanted = pair
    shape, relative = wanted.shape or (), wanted.name.endswith(_RELATIVE)
    usable = (
        tensor.form is Form.DENSE and tensor.view.dtype.kind is Kind.FLOAT and tensor.view.numel
    )
    if not usable or len(shape) != len(tensor.view.shape) or len(shape) < 2 or 0 in shape:
        return None
    if not POSITION_TABLES.has(wanted.name.lower()) or "Conv" in wanted.owner:
        return None
    if len(shape) == 4:
        return _from_planes(tensor, shape)
    # 1,024 and 4,096 tokens of text are squares too.
    return (
        _from_rows(tensor, shape, relative) if relative or patch_layer_for(wanted, model) else None
    )


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    grids = {pair: grid for pair in ledger.misfits() if (grid := _grid(pair, ledger.model))}
    if grids:
        grid = next(iter(grids.values()))
        before, after = ("x".join(map(str, sizes)) for sizes in (grid.before, grid.after))
        yield Claim(
            rule="shape-mismatch",
            moves=tuple(Move((t,), (w.name,), (g.term,), same=True) for (t, w), g in grids.items()),
            facts=other_sizes(list(grids), ShapeDifference.GRID),
            action=f"resampled the positions from {before} to {after}",
            cost=Cost.LOSS,
        )
