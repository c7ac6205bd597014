"""Tensors of another dtype, where the cast does no harm."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.fit.casts import SilentCast, casts, conversions, is_lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    harmless = [(pair, loss) for pair, loss in casts(subject) if not is_lossy(loss)]
    if harmless:
        pairs = [pair for pair, _ in harmless]
        proved = all(loss is not None for _, loss in harmless)
        facts = SilentCast(casts=conversions(pairs), values_were_read=proved)
        yield Diagnosis(Severity.INFO, Side.PAIR, keys_of(p.tensor for p in pairs), facts=facts)


RULE = Rule(
    "dtype-mismatch",
    check,
    summary="A tensor has another dtype than the model's",
    symptoms=("must have the same dtype", "expected scalar type", "should be the same"),
    needs_model=True,
)
