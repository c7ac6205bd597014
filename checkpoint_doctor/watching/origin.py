"""Chooses the line that made a tensor non-contiguous: from what was seen, or else by the source."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.provenance import MAKERS, Provenance


class Origin(NamedTuple):
    at: Location
    # Such as `permute()`, or `a slice`.
    what: str
    was_seen: bool
    in_a_worker: bool = False


def _kinds(shape: Dims, stride: Dims) -> list[str]:
    """Return the kinds of operation that a layout shows."""
    if layout.overlaps(shape, stride):
        return ["expanded"]
    steps = [step for size, step in zip(shape, stride, strict=True) if size > 1]
    is_permuted = steps != sorted(steps, reverse=True)
    return ["permuted"] * is_permuted + ["sliced"] * (not layout.is_dense(shape, stride))


def origin_of(
    event: Event, from_workers: Iterable[Any], methods: tuple[str, ...], wanted: str | None = None
) -> Origin | None:
    """`methods` name the failing call, whose receiver is the tensor."""
    shape, stride = event["shape"], event["stride"]
    kinds = [wanted] if wanted else _kinds(shape, stride) if shape else []
    steps = {step for size, step in zip(shape or (), stride or (), strict=True) if size > 1}
    seen = [
        (Origin(location(call), f"{call[2]}()", True, in_a_worker), call[3], call[4])
        for calls, in_a_worker in ((event["origins"], False), (from_workers, True))
        for call in calls
        if MAKERS[call[2]] in kinds
    ]
    # A view keeps its storage. Arithmetic, `.to()` and a worker's queue keep only the strides.
    related = [
        entry for entry in seen if steps and (steps <= set(entry[1]) or set(entry[1]) <= steps)
    ]
    if certain := [origin for origin, _, shares_storage in related if shares_storage]:
        return certain[0]
    provenance = Provenance(event["sources"], event["stack"])
    for at, what in provenance.makers(methods, kinds):
        return next((o for o, _, _ in seen if o.at == at), Origin(at, what, False))
    alike = [o for o, its, _ in related if its == stride] or [o for o, _, _ in related]
    # Batches of varying length have strides that no worker has told of.
    order = layout.memory_order(stride or ())
    alike = alike or [
        o for o, its, _ in seen if o.in_a_worker and layout.memory_order(its) == order
    ]
    return alike[0] if alike and kinds == ["permuted"] else None
