"""Weight norm: a weight is `g * v / |v|`. The norm is over the axes on which g has a size of 1.

torch has two APIs for it. The older calls the parts `weight_g` and `weight_v`, and the newer
`parametrizations.weight.original0` and `original1`.
"""

import re
from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.parts import (
    are_floating,
    as_stored,
    has_place,
    is_stacked,
    mended,
    stems,
)

_LENGTH = re.compile(r"(.*)_g|(.*)parametrizations\.(\w+)\.original0", re.S)


def _direction_of(length: str) -> str:
    return length[:-1] + ("v" if length.endswith("g") else "1")


def _normed_axes(length: Dims | None, direction: Dims | None) -> Dims | None:
    if length is None or direction is None or len(length) not in (0, len(direction)):
        return None
    kept = [axis for axis, size in enumerate(length) if size != 1]
    if len(kept) > 1 or any(length[axis] != direction[axis] for axis in kept):
        return None
    return tuple(axis for axis in range(len(direction)) if axis not in kept)


def _folded(ledger: KeyLedger, length: str) -> Term | None:
    if not are_floating(ledger, (length, _direction_of(length))):
        return None
    g, v = ledger.held[length], ledger.held[_direction_of(length)]
    axes = _normed_axes(g.view.shape, v.view.shape)
    if axes is None or is_stacked(ledger, length):
        return None
    return formula("multiply", v.key, formula("divide", g.key, formula("norm", v.key, axes=axes)))


def _unfolded(ledger: KeyLedger, weight: Term, like: Tensor, length: str) -> dict[str, Term]:
    g, v = (ledger.model.tensors.get(name) for name in (length, _direction_of(length)))
    axes = _normed_axes(g.shape, v.shape) if g and v and v.shape == like.view.shape else None
    if g is None or v is None or axes is None:
        return {}
    norm = formula("norm", weight, axes=axes)
    # A row of zeros has no direction, and 0 / 0 is NaN. With a length of 0, any other will do.
    direction = formula("add", weight, formula("is_zero", norm))
    return {
        g.name: as_stored(ledger, formula("reshape", norm, shape=g.shape), like, g.name),
        v.name: as_stored(ledger, direction, like, v.name),
    }


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    folds = []
    for name, length in stems(ledger.extra, _LENGTH).items():
        parts = length, _direction_of(length)
        if weight := _folded(ledger, length):
            v = ledger.held[parts[1]]
            if has_place(ledger, name, v.view.shape, _LENGTH):
                folds.append(ledger.move(parts, {name: as_stored(ledger, weight, v, name)}))
    yield from mended(ledger, folds, "weight_norm", Side.FILE, "folded the weight norm")

    unfolds = [
        ledger.move([name], targets)
        for name, length in stems(ledger.missing, _LENGTH).items()
        if name in ledger.extra
        and are_floating(ledger, [name])
        and (targets := _unfolded(ledger, ledger.held[name].key, ledger.held[name], length))
        and ledger.missing.keys() >= targets.keys()
    ]
    yield from mended(ledger, unfolds, "weight_norm", Side.MODEL, "split for weight norm")

    turns = [
        ledger.move(targets, targets)
        for length in stems(sorted(ledger.mismatched), _LENGTH).values()
        if (weight := _folded(ledger, length))
        and (targets := _unfolded(ledger, weight, ledger.held[_direction_of(length)], length))
    ]
    yield from mended(ledger, turns, "weight_norm", Side.PAIR, "normed over the model's dimensions")
