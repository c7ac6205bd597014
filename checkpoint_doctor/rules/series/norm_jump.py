"""A layer whose norm leaps, runs away or collapses."""

import math
from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.series import Measure, Point, Series, median, steps_between
from checkpoint_doctor.rules.interface import Diagnosis, Rule, checked_elsewhere

_JUMP = 8
_COLLAPSE = 20
# Without an earlier pace to compare with, it takes more.
_FIRST_JUMP = 100
_RUNAWAY = 1000
_BEYOND_ITS_PACE = 10


class NormJump(Facts):
    """Of the keys, `layer` changed its norm most: by the checkpoint `until`, or else by this."""

    rules = ("norm-jump",)
    layer: str
    old_norm: float
    new_norm: float
    until: str | None

    def words(self, reader: Reader) -> Words:
        verb = "rose" if self.new_norm > self.old_norm else "fell"
        when = f"by {self.until}" if self.until else "since the checkpoint before"
        return Words(
            f"The norm of {self.layer} {verb} from {self.old_norm:.3g} to {self.new_norm:.3g} "
            f"{when}.",
            "Resume from before it.",
        )


def check(series: Series) -> Iterator[tuple[int, Diagnosis]]:
    usual = [_usual_size(point) for point in series]
    found: dict[int, dict[str, int]] = {}
    for name in dict.fromkeys(name for point in series for name in point.layers):
        if (seen := _first_seen(series, name, usual)) is not None:
            found.setdefault(_onset(series, name, seen, usual), {})[name] = seen
    for at, layers in found.items():
        spans = {
            n: (series[at - 1].layers[n], series[seen].layers[n]) for n, seen in layers.items()
        }
        name = max(spans, key=lambda n: abs(math.log(_ratio(*spans[n]) or 1e-300)))
        (old, new), seen = spans[name], layers[name]
        until = None if seen == at else series[seen].path
        facts = NormJump(layer=name, old_norm=old.norm, new_norm=new.norm, until=until)
        keys = tuple(new.key for _, new in spans.values())
        yield at, Diagnosis(Severity.WARNING, Side.FILE, keys, facts=facts)


def _usual_size(point: Point) -> float:
    sizes = [
        layer.size
        for layer in point.layers.values()
        if layer.is_matrix and 0 < layer.size < math.inf
    ]
    return median(sizes) if sizes else 1.0


def _ratio(old: Measure, new: Measure) -> float:
    return new.norm / old.norm if old.norm else math.inf


def _first_seen(series: Series, name: str, usual: list[float]) -> int | None:
    fastest, first_size = 0.0, None
    for at in range(1, len(series)):
        old, new = series[at - 1].layers.get(name), series[at].layers.get(name)
        if not (old and new and new.is_learnt and new.distance):
            continue
        pace = new.distance / max(steps_between(series, at), 1)
        first_size = first_size or max(old.size, usual[0], 1.0 if not old.is_matrix else 0.0)
        is_sudden = pace >= _BEYOND_ITS_PACE * fastest
        if new.size >= _RUNAWAY * first_size or (
            is_sudden and _jumps(old, new, usual[at - 1], fastest)
        ):
            return at
        fastest = max(fastest, pace)
    return None


def _jumps(old: Measure, new: Measure, usual: float, fastest: float) -> bool:
    # A bias, or a layer that started from zero, grows many times over in any normal run.
    is_grown = old.is_matrix and old.size >= usual / 4
    ratio = _ratio(old, new)
    if ratio < 1:
        return is_grown and ratio <= (1 / _COLLAPSE if fastest else 1 / _RUNAWAY)
    if not fastest:
        return is_grown and ratio >= _FIRST_JUMP / 2
    return ratio >= _JUMP and (is_grown or new.size >= max(1.0, _JUMP * usual))


def _onset(series: Series, name: str, at: int, usual: list[float]) -> int:
    """Follow a runaway back through the intervals in which it was already growing fast."""
    while at > 1:
        old, new = series[at - 2].layers.get(name), series[at - 1].layers[name]
        if old is None or new.size < 2 * usual[0] or not old.norm or _ratio(old, new) < 1.5:
            break
        if not old.is_matrix and new.size < _JUMP:
            break
        at -= 1
    return at


RULE = Rule(
    "norm-jump",
    checked_elsewhere,
    summary="A layer's norm leaps or collapses during a run",
    series=check,
)
