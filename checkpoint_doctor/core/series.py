"""A training run as numbers: a few for each layer of each checkpoint, and none of its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from checkpoint_doctor.core.layout import Dims


class Measure(NamedTuple):
    """One tensor in one checkpoint. Distances are from the last sound checkpoint before it."""

    key: str
    shape: Dims
    is_matrix: bool
    # Whether an optimizer would change it, unlike a running mean or a mask.
    is_learnt: bool
    # The gap between neighbouring values of its dtype, relative to their size.
    rounding: float
    norm: float
    distance: float | None = None
    # What is left of the distance once a change of scale, as by weight decay, is taken out.
    direction_change: float | None = None

    @property
    def size(self) -> float:
        """The size of a typical value: the root of their mean square."""
        return float(self.norm / prod(self.shape) ** 0.5)


class Moment(NamedTuple):
    """An optimizer's running mean of one parameter's squared gradients."""

    largest: float
    # The names of the layers that it may belong to.
    owners: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Point:
    """A checkpoint whose weights could be read."""

    path: str
    step: int | None = None
    loss: float | None = None
    layers: dict[str, Measure] = field(default_factory=dict)
    moments: dict[str, Moment] = field(default_factory=dict)
    # How many steps each optimizer and each schedule has counted, by its place.
    optimizer_steps: dict[str, int] = field(default_factory=dict)
    schedule_steps: dict[str, int] = field(default_factory=dict)


Series = Sequence[Point]


def steps_between(series: Series, at: int) -> int:
    """Return the length of the interval that ends at a point; 1 if that is not known."""
    before, after = series[at - 1].step, series[at].step
    return 1 if before is None or after is None or after < before else after - before


def least_moved(series: Series, at: int, names: Sequence[str]) -> tuple[str, ...]:
    """Of several layers that might own some broken state, keep those that stop changing."""
    later = next((point.layers for point in series[at + 1 :] if point.step != series[at].step), {})
    changes = {
        name: layer.direction_change / layer.norm
        for name in names
        if (layer := later.get(name)) and layer.direction_change is not None and layer.norm > 0
    }
    still = [name for name, change in changes.items() if change < max(changes.values()) / 30]
    # A layer that never moved is frozen, and has no state.
    moving = [n for n in still if any(n in p.layers and p.layers[n].distance for p in series)]
    return tuple(moving or names)


def median(numbers: list[float]) -> float:
    # Every command loads the rules, and this import would slow the quick ones.
    import statistics

    return statistics.median(numbers)
