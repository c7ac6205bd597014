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
    what="The file's values fit into the model's dtype. If they do not, the finding is "
    "`lossy-cast`.",
    consequence="`load_state_dict` casts silently. With `assign=True` the file's dtype stays, and "
    "a later operation may refuse the mix.",
    example="model.float().load_state_dict(half_precision_state)",
    repair="None is needed. `fix --dtype` casts on request.",
    symptoms=("must have the same dtype", "expected scalar type", "should be the same"),
    needs_model=True,
)
