"""Layers that the model keeps where torch does not look."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.model import Unregistered, locations_at
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


class UnregisteredLayers(Facts):
    """These `attributes` keep layers or Parameters in a `container` that torch does not see."""

    rules = ("unregistered-layers",)
    attributes: tuple[str, ...]
    # list, dict, tuple or set; or tensor, for what an operation on a Parameter has returned.
    container: str
    holds_layers: bool
    tensor_count: int
    location: str

    def words(self, reader: Reader) -> Words:
        where = list_text(self.attributes) + (f", at {self.location}" if self.location else "")
        retrain = "and train again: a file that was saved from this model lacks these values."
        if self.container == "tensor":
            return Words(
                f"The model keeps a plain tensor in place of a Parameter, {where}: `.cuda()`, "
                "`.to()` or arithmetic on a Parameter gives a tensor that torch does not register. "
                "It is left out of `parameters()`, and never saved or loaded.",
                f"Make the Parameter last, as in `nn.Parameter(values.to(device))`, {retrain}",
            )
        things, kind = ("layers", "Module") if self.holds_layers else ("Parameters", "Parameter")
        return Words(
            f"The model keeps {things} in a plain {self.container}, {where}. A state dict leaves "
            f"them out ({count_text(self.tensor_count, 'tensor')}), so they are never saved, and "
            "are random after every load.",
            f"Wrap them in nn.{kind}{'Dict' if self.container == 'dict' else 'List'}, {retrain}",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    return diagnoses(subject.fit.model.unregistered if subject.fit else ())


def diagnoses(unregistered: Iterable[Unregistered]) -> Iterator[Diagnosis]:
    # One line of a block's class is one fault, however often the block is repeated.
    by_line: dict[str, list[Unregistered]] = {}
    for item in unregistered:
        by_line.setdefault(item.location or item.attribute, []).append(item)
    for items in by_line.values():
        first, names = items[0], tuple(item.attribute for item in items)
        facts = UnregisteredLayers(
            attributes=names,
            container=first.container,
            holds_layers=first.holds_layers,
            tensor_count=sum(item.tensor_count for item in items),
            location=first.location,
        )
        locations = locations_at(first.location)
        yield Diagnosis(Severity.WARNING, Side.MODEL, names, locations=locations, facts=facts)


RULE = Rule(
    "unregistered-layers",
    check,
    summary="The model keeps layers in a plain list, dict or tuple",
    needs_model=True,
)
