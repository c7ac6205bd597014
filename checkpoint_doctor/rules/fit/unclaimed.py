"""Groups the keys that no convention accounts for, and says what is known of each group."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.matching.depth import DepthChange, depth_changes
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.mismatch import Mismatch
from checkpoint_doctor.matching.names import part_of
from checkpoint_doctor.matching.overlap import count_layers, is_another_model
from checkpoint_doctor.matching.unmatched import LittleInCommon, UnmatchedKeys, parts_of


def unclaimed(fit: Fit, only_in: Side, names: list[str]) -> Iterator[tuple[list[str], Mismatch]]:
    if not names:
        return
    if little := _little_in_common(fit, only_in):
        yield names, little
        return
    for depth, group in _by_depth(fit, names).items():
        yield (
            group,
            UnmatchedKeys(only_in=only_in, count=len(group), parts=parts_of(group), depth=depth),
        )


def shares_nothing(fit: Fit) -> bool:
    # A loader that renames keys itself leaves no pairs, and misses little.
    misses_little = fit.model.pretrained and 2 * len(fit.missing) < len(fit.model.tensors)
    return not (fit.shares_any_tensor or misses_little)


def _little_in_common(fit: Fit, only_in: Side) -> LittleInCommon | None:
    held, wanted = fit.weights.tensors, fit.model.tensors
    spare = set(fit.unexpected)
    in_file = count_layers(
        {name: t.view.shape for name, t in held.items()},
        {name for name, t in held.items() if t in spare},
    )
    in_model = count_layers({name: t.shape for name, t in wanted.items()}, set(fit.missing))
    if not (shares_nothing(fit) or is_another_model(in_file, in_model)):
        return None
    return LittleInCommon(
        only_in=only_in,
        shares_any_tensor=not shares_nothing(fit),
        file_parts=tuple(dict.fromkeys(map(part_of, held))),
        model_parts=tuple(dict.fromkeys(map(part_of, wanted))),
        file_layers=in_file,
        model_layers=in_model,
    )


def _by_depth(fit: Fit, names: list[str]) -> dict[DepthChange | None, list[str]]:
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
        # An encoder and a decoder that changed alike are one finding.
        groups.setdefault(leaders.setdefault(change and change[1:], change), []).append(name)
    return groups
