"""Sorts the casts that loading would make into harmless and lossy ones."""

from checkpoint_doctor.core.values import CastLoss
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.rules.interface import Subject


def casts(subject: Subject) -> list[tuple[Pair, CastLoss | None]]:
    """Return each pair whose dtypes differ, with its loss; None where values were not read."""
    values = subject.values
    return [
        (pair, values.cast_loss(pair.tensor, pair.wanted.dtype) if values else None)
        for pair in (subject.fit.pairs if subject.fit else ())
        if pair.tensor.view.dtype is not pair.wanted.dtype
    ]


def is_lossy(loss: CastLoss | None) -> bool:
    return loss is not None and bool(loss.overflowed or loss.truncated or loss.many_vanish)


def conversions(pairs: list[Pair]) -> list[str]:
    return list(dict.fromkeys(f"{p.tensor.view.dtype} to {p.wanted.dtype}" for p in pairs))
