"""Shapes that differ only in dimensions of size 1."""

from collections.abc import Iterator
from functools import partial

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.keys import layer_path
from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import (
    OtherShapes,
    ShapeDifference,
    is_kernel,
    resized_layers,
    shapes_of,
)


def _only_ones_differ(pair: Pair, resized: set[str]) -> bool:
    shape, wanted = pair.tensor.view.shape, pair.wanted.shape or ()
    if layout.squeezed(shape) != layout.squeezed(wanted):
        return False
    # In kernels and matrices it matters which axis has size 1, as in 7x1 and 1x7.
    is_matrix = len(wanted) == 2 and pair.wanted.owner in ("Linear", "Embedding")
    axis_moves = is_matrix or is_kernel(pair.wanted) or layer_path(pair.wanted.name) in resized
    return len(shape) != len(wanted) or not axis_moves


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    misfits = ledger.misfits()
    resized = resized_layers(misfits)
    refused = [pair for pair in misfits if _only_ones_differ(pair, resized)]
    # torch lets [1] into [].
    accepted = [
        pair
        for pair in ledger.pairs()
        if (pair.tensor.view.shape, pair.wanted.shape) == ((1,), ()) and pair not in refused
    ]
    if pairs := refused + accepted:
        difference = ShapeDifference.ONES if refused else ShapeDifference.ONE_FOR_A_SCALAR
        yield Claim(
            rule="shape-mismatch",
            severity=Severity.ERROR if refused else Severity.INFO,
            moves=tuple(
                ledger.rearranged(w.name, w.name, partial(formula, "reshape", shape=w.shape or ()))
                for _, w in pairs
            ),
            facts=OtherShapes(difference=difference, examples=(shapes_of(pairs[0]),)),
            action="reshaped",
        )
