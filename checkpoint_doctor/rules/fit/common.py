"""Parts that several rules about the fit share."""

from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.depth import DepthChange, depth_changes
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.names import part_of

_FEWEST_LAYERS = 6


def nothing_in_common(fit: Fit) -> tuple[str, str] | None:
    """Return a message and a hint, if the file and the model share no tensor."""
    # A loader that renames keys itself leaves no pairs, and misses little.
    if (
        fit.shares_any_tensor
        or 2 * len(fit.missing) < len(fit.model.tensors) * fit.model.pretrained
    ):
        return None
    held, wanted = (
        list_text(f"`{part}`" for part in dict.fromkeys(map(part_of, names)))
        for names in (fit.weights.tensors, fit.model.tensors)
    )
    if not wanted:
        return (
            f"The model was built empty: it has no tensors at all, and the file has {held}.",
            "Give the constructor the layers or sizes that it needs, as when the file was saved, "
            "or make its layers before the load.",
        )
    if not held:
        return (
            "The state dict is empty. Whatever saved, converted or filtered it left out every key.",
            "Look at the code that made it: a prefix that it filters by may match no key. "
            "safetensors keeps a shared tensor under only one of its names.",
        )
    return (
        f"No key is on both sides, and too few shapes agree for a renaming: the file has {held}, "
        f"and the model {wanted}.",
        "Check that this is the right file for this model, and the right part of it. No repair "
        "turns one model's weights into another's.",
    )


def little_in_common(fit: Fit) -> tuple[str, str] | None:
    """Return a message and a hint, if many layers of each side have no place in the other."""
    wanted = [name for name, t in fit.model.tensors.items() if len(t.shape or ()) > 1]
    held = [tensor for tensor in fit.weights.tensors.values() if len(tensor.view.shape) > 1]
    missing, spare = set(fit.missing).intersection(wanted), set(fit.unexpected).intersection(held)
    is_much = 3 * len(missing) > len(wanted) and 3 * len(spare) > len(held)
    if not is_much or min(len(missing), len(spare)) < _FEWEST_LAYERS:
        return None
    return (
        f"The file is of another architecture than the model: {len(spare):,} of its {len(held):,} "
        f"layers have no place in it, and it finds nothing for {len(missing):,} of its "
        f"{len(wanted):,}.",
        "Choose the architecture that the file was trained with, by the program's flag, config or "
        "class. Or get a file of this one.",
    )


def by_depth(fit: Fit, names: list[str]) -> dict[DepthChange | None, list[str]]:
    """Group names by the change in the number of layers that explains them, if any does."""
    if not names:
        return {}
    changes = depth_changes(
        names, map(fit.name_of, fit.weights.tensors.values()), fit.model.tensors
    )
    shapes = {name: tensor.shape or () for name, tensor in fit.model.tensors.items()}
    shapes |= {fit.name_of(tensor): tensor.view.shape for tensor in fit.unexpected}
    # Norms that have weights on one side only change the count of layers, and not the depth.
    if not any(len(shapes.get(name, ())) > 1 for name in changes):
        changes = {}
    groups: dict[DepthChange | None, list[str]] = {}
    leaders: dict[tuple[int, ...] | None, DepthChange | None] = {}
    for name in names:
        change = changes.get(name)
        # An encoder and a decoder that changed alike are one cause.
        groups.setdefault(leaders.setdefault(change and change[1:], change), []).append(name)
    return groups
