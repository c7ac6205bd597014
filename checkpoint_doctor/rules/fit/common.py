"""Parts that several rules about the fit share."""

from collections.abc import Iterable

from checkpoint_doctor.core.edits import Fill, Repair
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.matching.depth import DepthChange, depth_changes
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import unsafe


def take_from_model(fit: Fit, names: Iterable[str]) -> Repair | None:
    edits = [Fill(fit.weights.path, name) for name in names if name in fit.model.tensors]
    if not edits or not fit.has_fresh_values or not fit.shares_any_tensor:
        return None
    return unsafe("took untrained values from the freshly built model", edits)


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
