"""Buffers that a new model has empty, and that a method of its own fills later."""

from collections.abc import Iterator

from checkpoint_doctor.matching.claims import Claim
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import OtherShapes, ShapeDifference, shapes_of


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    pairs = [
        pair
        for pair in ledger.misfits()
        if not pair.wanted.parameter and 0 in (pair.wanted.shape or ()) and pair.tensor.view.numel
    ]
    if pairs:
        yield Claim(
            rule="shape-mismatch",
            moves=ledger.stuck(pair.wanted.name for pair in pairs),
            facts=OtherShapes(
                difference=ShapeDifference.EMPTY_BUFFER, examples=(shapes_of(pairs[0]),)
            ),
        )
