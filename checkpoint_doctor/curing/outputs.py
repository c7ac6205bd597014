"""Compares what the models of two runs computed."""

import math
from collections.abc import Sequence

from checkpoint_doctor.trials.outcome import Outcome
from checkpoint_doctor.watching.observed import Sketch

# Another order of summation stays below the first. A change that matters is above the second.
_SAME, _CHANGED = 1e-4, 5e-3


def distance(first: Sequence[Sketch], second: Sequence[Sketch]) -> float:
    """Estimate the largest relative difference. It is infinite where the shapes differ."""
    if [sketch["shape"] for sketch in first] != [other["shape"] for other in second]:
        return math.inf
    return max(map(_distance, first, second), default=0.0)


def _distance(first: Sketch, second: Sketch) -> float:
    norm, count = max(first["norm"], second["norm"]), math.prod(first["shape"])
    if not norm:
        return 0.0
    sampled = math.dist(first["values"], second["values"]) * math.sqrt(count / len(first["values"]))
    of_the_mean = abs(first["total"] - second["total"]) / math.sqrt(count)
    return max(sampled, of_the_mean, abs(first["norm"] - second["norm"])) / norm


def are_equal(first: Outcome, second: Outcome) -> bool:
    """Where no model was seen to run, only what the programs print can be compared."""
    ours, theirs = first.observed.outputs, second.observed.outputs
    if not ours or not theirs:
        return not ours and not theirs and first.output == second.output
    pairs = zip(ours, theirs, strict=False)
    return all(distance(one["outputs"], other["outputs"]) < _SAME for one, other in pairs)


def have_the_same_input(first: Outcome, second: Outcome) -> bool:
    pairs = zip(first.observed.outputs[:1], second.observed.outputs[:1], strict=False)
    return all(distance(one["inputs"], other["inputs"]) < _SAME for one, other in pairs)


def change_in_predictions(first: Outcome, second: Outcome, *, sampled: bool = True) -> float | None:
    """Return by how much outputs differ for the same inputs, if that is more than rounding."""
    for one, other in zip(first.observed.outputs, second.observed.outputs, strict=False):
        is_comparable = one["predicts"] and other["predicts"] and (sampled or not one["samples"])
        if not is_comparable or distance(one["inputs"], other["inputs"]) >= _SAME:
            return None
        if _CHANGED < (change := distance(one["outputs"], other["outputs"])) < math.inf:
            return change
    return None


def change_in_totals(first: Outcome, second: Outcome) -> float | None:
    """Compare all outputs together, which the order of the samples does not change."""
    sums = []
    for outcome in (first, second):
        calls = outcome.observed.outputs
        if outcome.status != 0 or len(calls) != outcome.observed.calls:
            return None
        sketches = [sketch for call in calls for sketch in call["outputs"][:1]]
        count = sum(math.prod(sketch["shape"]) for sketch in sketches)
        sums.append(
            (count, math.hypot(*(s["norm"] for s in sketches)), sum(s["total"] for s in sketches))
        )
    (count, norm, total), (other_count, other_norm, other_total) = sums
    if count != other_count or not norm:
        return None
    change = max(abs(norm - other_norm), abs(total - other_total) / math.sqrt(count)) / norm
    return change if change > _CHANGED else None
