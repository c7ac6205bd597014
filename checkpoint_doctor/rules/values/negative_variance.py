"""A running variance below zero."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class NegativeVariance(Facts):
    """These tensors are named `running_var`, and hold a negative value."""

    rules = ("negative-variance",)

    def words(self, reader: Reader) -> Words:
        return Words(
            "A BatchNorm variance is negative. The file loads and trains, but in eval mode the "
            "layer takes its square root and puts out NaN.",
            "Recompute the statistics with torch.optim.swa_utils.update_bn, and save again.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [
        t for t, s in subject.summaries.items() if s.any_negative and t.leaf == "running_var"
    ]
    if tensors:
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(tensors), facts=NegativeVariance())


RULE = Rule(
    "negative-variance",
    check,
    summary="A BatchNorm's running variance is negative",
)
