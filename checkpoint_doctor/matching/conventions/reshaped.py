"""Axes that one side has merged, as a Linear over patches has those of a convolution's kernel."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from operator import mul

from checkpoint_doctor.core.steps import formula
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Pair
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.shapes import SIZE_SYMPTOM, shapes_text


def _merges_axes(pair: Pair) -> bool:
    shorter, longer = sorted((pair.tensor.view.shape, pair.wanted.shape or ()), key=len)
    few, many = (list(accumulate(shape, mul, initial=1)) for shape in (shorter, longer))
    return len(shorter) < len(longer) and few[-1] == many[-1] and set(few) <= set(many)


def claims(ledger: Ledger) -> Iterator[Claim]:
    if pairs := list(filter(_merges_axes, ledger.misfits())):
        yield Claim(
            rule="shape-mismatch",
            moves=tuple(
                ledger.rearranged(w.name, w.name, partial(formula, "reshape", shape=w.shape))
                for _, w in pairs
            ),
            message="Both sides have equally many values, and one has merged some axes: "
            f"{shapes_text(pairs[0])}. {SIZE_SYMPTOM}",
            hint="`fix --unsafe` reshapes them, which is right if the merged axes were in the same "
            "order. Compare the model's outputs afterwards.",
            action="reshaped by a guess",
            cost=Cost.GUESS,
        )


CONVENTION = Convention(claims)
