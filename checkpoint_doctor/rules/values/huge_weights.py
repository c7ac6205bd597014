"""Weights that are finite, and far too large to compute with."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of
from checkpoint_doctor.rules.values import known_names as names

# About the cube root of each type's largest number. float16 is too narrow to tell by.
_TOO_LARGE = {"float32": 2.0**42, "bfloat16": 2.0**42, "float64": 2.0**341}


class HugeWeights(Facts):
    """Finite weights reach at least `largest`, past the cube root of their dtype's range."""

    rules = ("huge-weights",)
    largest: float
    dtype: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The weights reach {self.largest:.0e} or more. A product of a few such factors "
            f"overflows {self.dtype}.",
            "Go back to an earlier checkpoint. `ckpt-doctor timeline FOLDER` finds the last good "
            "one.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    found = {
        tensor: summary.largest
        for tensor, summary in subject.summaries.items()
        if summary.largest >= _TOO_LARGE.get(tensor.view.dtype.name, float("inf"))
        and summary.finite
        and (tensor.requires_grad or "weight" in tensor.leaf)
        and not names.MASKS.has(tensor.leaf.lower())
    }
    if found:
        worst = max(found, key=found.__getitem__)
        facts = HugeWeights(largest=found[worst], dtype=worst.view.dtype.name)
        yield Diagnosis(Severity.WARNING, Side.FILE, keys_of(found), facts=facts)


RULE = Rule(
    "huge-weights",
    check,
    summary="Weights are so large that their products overflow",
)
