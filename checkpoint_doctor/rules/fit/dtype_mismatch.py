"""Tensors of another dtype, where the cast does no harm."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.fit.casts import casts, conversions, is_lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    harmless = [(pair, loss) for pair, loss in casts(subject) if not is_lossy(loss)]
    if harmless:
        pairs = [pair for pair, _ in harmless]
        proved = all(loss is not None for _, loss in harmless)
        yield Diagnosis(
            Severity.INFO,
            Side.PAIR,
            keys_of(pair.tensor for pair in pairs),
            f"Loading casts {list_text(conversions(pairs))}. "
            + (
                "The values survive it, apart from rounding."
                if proved
                else "Whether the values survive it was not examined."
            ),
            "Nothing to do. With assign=True, the model takes the file's dtype instead.",
        )


RULE = Rule(
    "dtype-mismatch",
    check,
    summary="A tensor has another dtype than the model's",
    symptoms=("must have the same dtype", "expected scalar type", "should be the same"),
    needs_model=True,
)
