"""A layer that stops learning while the others go on."""

import math
from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Measure, Series, least_moved, median, steps_between
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.state_owners import owners_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_STILL = 1e-3
# A gradient 10,000 times the usual one, squared.
_MOMENT_LEAP = 1e8
# Updates that are within this factor of a type's rounding may simply be rounded away.
_ABOVE_ROUNDING = 1000


class StoppedLayers(Facts):
    """These layers moved earlier in the run, but not after the checkpoint `since`."""

    rules = ("stalled-layer",)
    layers: tuple[str, ...]
    since: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"{list_text(self.layers)} learnt at first, but not since {self.since}, while other "
            "layers went on.",
            "Check that it still gets gradients, and that the optimizer holds it. If it was frozen "
            "on purpose, add --ignore stalled-layer.",
        )


class MomentLeap(Facts):
    """The largest value of an optimizer's second moment leapt between two checkpoints."""

    rules = ("stalled-layer",)
    old: float
    new: float
    # The layers that the key may belong to.
    owners: tuple[tuple[str, ...], ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"An optimizer's second moment leapt from {self.old:.0e} to {self.new:.0e}. Updates "
            "are divided by its root, so the layer hardly learns until it has decayed."
            f"{owners_text(self.owners)}",
            "Resume from before it, and clip the gradients.",
        )


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    explained: set[str] = set()
    for at in range(len(series)):
        for key, owners in _leapt_moments(series, at).items():
            is_new = not explained.issuperset(owners)
            explained.update(owners)
            # `non-finite` reports an infinite one.
            if is_new and math.isfinite(series[at].moments[key].largest):
                yield at, _second_moment(series, at, key, owners)
    stopped: dict[int, list[str]] = {}
    for name, at in _stopped(series).items():
        if name not in explained:
            stopped.setdefault(at, []).append(name)
    for at, names in stopped.items():
        keys = tuple(series[at].layers[name].key for name in names)
        facts = StoppedLayers(layers=tuple(names), since=series[at - 1].path)
        yield at, Diagnosis(Severity.WARNING, Side.FILE, keys, facts=facts)


def _leapt_moments(series: Series, at: int) -> dict[str, tuple[str, ...]]:
    moments, before = series[at].moments, series[at - 1].moments if at else {}
    usual = median([moment.largest for moment in moments.values()] or [0.0])
    return {
        key: least_moved(series, at, moment.owners)
        for key, moment in moments.items()
        if moment.largest == math.inf
        or (key in before and moment.largest > _MOMENT_LEAP * max(before[key].largest, usual, 1e-8))
    }


def _second_moment(series: Series, at: int, key: str, owners: tuple[str, ...]) -> Diagnosis:
    old, new = (point.moments[key].largest for point in series[at - 1 : at + 1])
    facts = MomentLeap(old=old, new=new, owners=(owners,))
    return Diagnosis(Severity.WARNING, Side.FILE, (key,), facts=facts)


def _stopped(series: Series) -> dict[str, int]:
    """Return the layers that stand still to the end, each with the first point that shows it."""
    history: dict[str, list[float]] = {}
    largest: dict[str, float] = {}
    stopped: dict[str, int] = {}
    for at, point in enumerate(series):
        steps = steps_between(series, at) if at else 0
        rates = {
            name: layer.direction_change / layer.norm / steps
            for name, layer in point.layers.items()
            if steps
            and layer.is_learnt
            and layer.direction_change is not None
            and 0 < layer.norm < math.inf
        }
        earlier = {name: median(history[name][-9:]) for name in rates if name in history}
        paces = {name: rates[name] / rate for name, rate in earlier.items()}
        # A pace is a layer's rate over its earlier rate. `going` is that of the layers that move.
        least = _STILL * min(max(paces.values(), default=0.0), 1.0)
        going = median([pace for pace in paces.values() if pace >= least] or [0.0])
        for name, rate in rates.items():
            layer = point.layers[name]
            largest[name] = max(largest.get(name, 0.0), layer.norm)
            # Weight decay takes a needless parameter to zero, where it rightly stays.
            has_faded = layer.norm < largest[name] / 10
            is_still = name in paces and paces[name] <= _STILL * min(going, 1.0)
            if not is_still or has_faded:
                stopped.pop(name, None)
                if rate:
                    history.setdefault(name, []).append(rate)
            elif _would_show(layer, earlier[name] * going, steps):
                stopped.setdefault(name, at)
    return stopped


def _would_show(layer: Measure, expected_rate: float, steps: int) -> bool:
    """Tell whether the layer's dtype could have recorded the movement that was to be expected."""
    if layer.rounding < 1e-6:
        return (
            expected_rate * steps > _ABOVE_ROUNDING * layer.rounding
            and expected_rate > layer.rounding
        )
    # Half precision rounds most updates away, but not those of a matrix's smallest values.
    return (
        layer.is_matrix
        and math.prod(layer.shape) * expected_rate > 10 * layer.rounding
        and not layer.distance
    )


RULE = Rule(
    "stalled-layer",
    checked_elsewhere,
    summary="A layer stops learning while the others go on",
    series=check,
)
