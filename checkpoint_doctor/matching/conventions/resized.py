"""Tensors of another size, which only the freshly built model's can replace."""

from collections.abc import Iterator

from checkpoint_doctor.core.steps import fresh
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.conventions.interface import Convention
from checkpoint_doctor.matching.ledger import Ledger
from checkpoint_doctor.matching.shapes import (
    resizes,
)


def claims(ledger: Ledger) -> Iterator[Claim]:
    for resize in resizes(ledger):
        fillable = ledger.builder.has_values
        yield Claim(
            rule="shape-mismatch",
            moves=tuple(
                Move((t,), (w.name,), (fresh(w.name),), same=True) for t, w in resize.pairs
            ),
            message=resize.message,
            hint="Build the model with the file's sizes, or use the matching checkpoint."
            + " `fix --unsafe` keeps what fits, and takes these untrained from the model."
            * fillable,
            action="took untrained values from the freshly built model" if fillable else None,
            cost=Cost.LOSS,
        )


CONVENTION = Convention(claims)
