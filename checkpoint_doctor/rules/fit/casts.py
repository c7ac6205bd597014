"""Sorts the casts that loading would make into harmless and lossy ones."""

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import CastLoss
from checkpoint_doctor.matching.claims import Pair
from checkpoint_doctor.rules.interface import Subject


class SilentCast(Facts):
    """Loading casts tensors to the model's dtype. The counts are of values that this spoils."""

    rules = ("dtype-mismatch", "lossy-cast")
    # The file's dtype and the model's.
    casts: tuple[tuple[str, str], ...]
    values_were_read: bool = True
    overflowed: int = 0
    vanished: int = 0
    truncated: int = 0
    # A tensor, and one of its values that is spoilt.
    example: tuple[str, str] | None = None

    def words(self, reader: Reader) -> Words:
        casts = list_text(f"{old} to {new}" for old, new in self.casts)
        if self.example is None:
            verdict = "The values survive it, apart from rounding."
            if not self.values_were_read:
                verdict = "Whether the values survive it was not examined."
            return Words(
                f"Loading casts {casts}. {verdict}",
                "Nothing to do. With assign=True, the model takes the file's dtype instead.",
            )
        counts = {
            "overflow": self.overflowed,
            "vanish to zero": self.vanished,
            "are truncated": self.truncated,
        }
        effects = list_text(f"{effect} ({count:,})" for effect, count in counts.items() if count)
        name, value = self.example
        return Words(
            f"Loading silently casts {casts}, and values {effects}, such as {value} in {name}.",
            "Give these tensors the file's dtype in the model. For range, prefer bfloat16 to "
            "float16.",
        )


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


def conversions(pairs: list[Pair]) -> tuple[tuple[str, str], ...]:
    return tuple(dict.fromkeys((str(p.tensor.view.dtype), str(p.wanted.dtype)) for p in pairs))
