"""Values that loading would spoil."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.fit.casts import SilentCast, casts, conversions, is_lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    lossy = [(pair, loss) for pair, loss in casts(subject) if loss and is_lossy(loss)]
    if lossy:
        pairs = [pair for pair, _ in lossy]
        facts = SilentCast(
            casts=conversions(pairs),
            overflowed=sum(loss.overflowed for _, loss in lossy),
            vanished=sum(loss.vanished for _, loss in lossy),
            truncated=sum(loss.truncated for _, loss in lossy),
            example=(pairs[0].tensor.name, str(lossy[0][1].example)),
        )
        yield Diagnosis(Severity.ERROR, Side.PAIR, keys_of(p.tensor for p in pairs), facts=facts)


RULE = Rule(
    "lossy-cast",
    check,
    summary="Loading would cast values that the model's dtype cannot hold",
    needs_model=True,
)
