"""Parts that several rules about the fit share."""

from checkpoint_doctor.matching.depth import DepthChange, depth_changes
from checkpoint_doctor.matching.fit import Fit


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
