"""The person's own measure of the model is outside its bounds."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.running.outputs_changed import NotMeasured


class MetricOutOfBounds(Facts):
    """The function `metric` returned `value`, which is not within the bounds."""

    rules = ("metric-out-of-bounds",)
    metric: str
    value: float
    at_least: float | None
    at_most: float | None

    def words(self, reader: Reader) -> Words:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        wanted = " and ".join(f"{name} {x:.9g}" for name, x in bounds.items() if x is not None)
        return Words(
            f"{self.metric} gives {self.value:.9g}, and must give {wanted}.",
            "`ckpt-doctor diff --model --input` compares it with a checkpoint that passed.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, MetricOutOfBounds) or (
            isinstance(found, NotMeasured) and found.option == "--metric"
        ):
            yield Diagnosis(Severity.ERROR, Side.PAIR, (), facts=found)


RULE = Rule(
    "metric-out-of-bounds",
    check,
    summary="The function that `--metric` names returns a number outside its bounds",
    needs_model=True,
    command="ckpt-doctor check PATH --metric file.py:function --at-least X",
)
