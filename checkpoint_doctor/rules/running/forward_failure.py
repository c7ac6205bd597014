"""The model raises when it runs."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.running import LayerInfo, Raised
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class ForwardRaised(Facts):
    """The weights load, and `layer` raises `error` when the model runs."""

    rules = ("forward-failure",)
    layer: LayerInfo
    error: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The weights load, and the forward pass fails in {self.layer}: {self.error}",
            "Check that --input has the shape, dtype and range of a real input. If it has, look at "
            "that layer.",
        )


def keys_for(layer: LayerInfo, subject: Subject) -> tuple[str, ...]:
    keys = {pair.wanted.name: pair.tensor.key for pair in subject.fit.pairs} if subject.fit else {}
    return tuple(keys[name] for name in layer.tensors if name in keys)


def check(subject: Subject) -> Iterator[Diagnosis]:
    for found in subject.forward:
        if isinstance(found, Raised):
            yield Diagnosis(
                Severity.ERROR,
                Side.PAIR,
                keys_for(found.layer, subject),
                facts=ForwardRaised(layer=found.layer, error=found.error),
                locations=found.layer.locations,
            )


RULE = Rule(
    "forward-failure",
    check,
    summary="The model raises an error when it runs on `--input`",
    symptoms=("mat1 and mat2 shapes cannot be multiplied", "index out of range in self"),
    needs_model=True,
)
