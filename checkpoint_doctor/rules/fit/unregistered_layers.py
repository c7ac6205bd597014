"""Layers that the model keeps where torch does not look."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.model import Unregistered, locations_at
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    return diagnoses(subject.fit.model.unregistered if subject.fit else ())


def diagnoses(unregistered: Iterable[Unregistered]) -> Iterator[Diagnosis]:
    # One line of a block's class is one fault, however often the block is repeated.
    by_line: dict[str, list[Unregistered]] = {}
    for item in unregistered:
        by_line.setdefault(item.location or item.attribute, []).append(item)
    for items in by_line.values():
        first, names = items[0], tuple(item.attribute for item in items)
        if first.container == "tensor":
            yield _copy_of_a_parameter(first, names)
            continue
        things, kind = ("layers", "Module") if first.holds_layers else ("Parameters", "Parameter")
        container = f"nn.{kind}{'Dict' if first.container == 'dict' else 'List'}"
        tensors = count_text(sum(item.tensor_count for item in items), "tensor")
        yield Diagnosis(
            Severity.WARNING,
            Side.MODEL,
            names,
            f"The model keeps {things} in a plain {first.container}, {list_text(names)}"
            f"{f', at {first.location}' if first.location else ''}. A state dict leaves them out "
            f"({tensors}), so they are never saved, and are random after every load.",
            f"Wrap them in {container}, and train again: a file that was saved from this model "
            "does not hold their values.",
            locations=locations_at(first.location),
        )


def _copy_of_a_parameter(item: Unregistered, names: tuple[str, ...]) -> Diagnosis:
    return Diagnosis(
        Severity.WARNING,
        Side.MODEL,
        names,
        f"The model keeps a plain tensor in place of a Parameter, {list_text(names)}, at "
        f"{item.location}: `.cuda()`, `.to()` or arithmetic on a Parameter gives a tensor that "
        "torch does not register. It is left out of `parameters()`, and never saved or loaded.",
        "Make the Parameter last, as in `nn.Parameter(values.to(device))`, and train again: a "
        "file that was saved from this model does not hold its values.",
        locations=locations_at(item.location),
    )


RULE = Rule(
    "unregistered-layers",
    check,
    summary="The model keeps layers in a plain list, dict or tuple",
    needs_model=True,
)
