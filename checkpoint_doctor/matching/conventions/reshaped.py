"""Axes that one side has merged, as a Linear over patches has those of a convolution's kernel."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from operator import mul

from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import OtherShapes, ShapeDifference, shapes_of


def _merges_axes(pair: Pair) -> bool:
    shorter, longer = sorted((pair.tensor.view.shape, pair.wanted.shape or ()), key=len)
    few, many = (list(accumulate(shape, mul, initial=1)) for shape in (shorter, longer))
    return len(shorter) < len(longer) and few[-1] == many[-1] and set(few) <= set(many)


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if pairs := list(filter(_merges_axes, ledger.misfits())):
        yield Claim(
            rule="shape-mismatch",
            moves=tuple(
                ledger.rearranged(w.name, w.name, partial(formula, "reshape", shape=w.shape))
                for _, w in pairs
            ),
            facts=OtherShapes(
                difference=ShapeDifference.MERGED_AXES, examples=(shapes_of(pairs[0]),)
            ),
            action="reshaped by a guess",
            cost=Cost.GUESS,
        )
