"""Parts that several rules about the fit share."""

from collections.abc import Iterable

from checkpoint_doctor.core.steps import (
    Repair,
    derive,
    fresh,
    lossy,
)
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.matching.depth import DepthChange, depth_changes
from checkpoint_doctor.matching.fit import Fit


def take_from_model(fit: Fit, names: Iterable[str]) -> Repair | None:
    known = filter(fit.model.tensors.__contains__, names)
    steps = [derive({fit.weights.key_for(name): fresh(name)}) for name in known]
    if not steps or not fit.has_fresh_values or not fit.shares_any_tensor:
        return None
    return lossy("took untrained values from the freshly built model", steps)


def by_depth(fit: Fit, names: list[str]) -> dict[DepthChange | None, list[str]]:
    """Group names by the change in the number of layers that explains them, if any does."""
    if not names:
        return {}
    changes = depth_changes(
        names, map(fit.name_of, fit.weights.tensors.values()), fit.model.tensors
    )
    groups: dict[DepthChange | None, list[str]] = {}
    leaders: dict[tuple[int, ...] | None, DepthChange | None] = {}
    for name in names:
        change = changes.get(name)
        # An encoder and a decoder that changed alike are one cause.
        groups.setdefault(leaders.setdefault(change and change[1:], change), []).append(name)
    return groups


def depth_text(change: DepthChange) -> str:
    where = f" in {change.stack}" if change.stack else ""
    return (
        f"The depth changed: the file has {count_text(change.in_file, 'layer')}{where}, and "
        f"the model {change.in_model}."
    )
