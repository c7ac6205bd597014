"""Tensors of another size, which only the freshly built model's can replace."""

from collections.abc import Iterator

from checkpoint_doctor.core.steps import fresh
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.ledger import KeyLedger
from checkpoint_doctor.matching.shapes import ShapeDifference, other_sizes


def claims(ledger: KeyLedger) -> Iterator[Claim]:
    if pairs := ledger.misfits():
        fillable = ledger.builder.has_values
        yield Claim(
            rule="shape-mismatch",
            moves=tuple(Move((t,), (w.name,), (fresh(w.name),), same=True) for t, w in pairs),
            facts=other_sizes(pairs, ShapeDifference.SIZES),
            action="took untrained values from the freshly built model" if fillable else None,
            cost=Cost.LOSS,
        )
