"""Values that loading would spoil."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.fit.casts import casts, conversions, is_lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    lossy = [(pair, loss) for pair, loss in casts(subject) if loss and is_lossy(loss)]
    if lossy:
        counts = {
            "overflow": sum(loss.overflowed for _, loss in lossy),
            "vanish to zero": sum(loss.vanished for _, loss in lossy),
            "are truncated": sum(loss.truncated for _, loss in lossy),
        }
        pairs = [pair for pair, _ in lossy]
        effects = list_text(f"{effect} ({count:,})" for effect, count in counts.items() if count)
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            keys_of(pair.tensor for pair in pairs),
            f"Loading silently casts {list_text(conversions(pairs))}, and values {effects}, such "
            f"as {lossy[0][1].example} in {pairs[0].tensor.name}.",
            "Give these tensors the file's dtype in the model. For range, prefer bfloat16 to "
            "float16.",
        )


RULE = Rule(
    "lossy-cast",
    check,
    summary="Loading would cast values that the model's dtype cannot hold",
    needs_model=True,
)
