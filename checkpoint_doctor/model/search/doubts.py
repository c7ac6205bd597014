"""Says which arguments a file cannot determine, and picks the likeliest of values that all fit."""

import json
import re
from bisect import bisect_left
from contextlib import suppress

from checkpoint_doctor.model.search.builds import BudgetSpentError, Build, Builds
from checkpoint_doctor.model.search.descent import Descent, changed_features
from checkpoint_doctor.model.search.knobs import Path
from checkpoint_doctor.model.search.variables import Variable, VariablePart
from checkpoint_doctor.model.spec import SpecKind

_WIDEST_RANGE = 1 << 12
# Examined first, since a wrong value loads cleanly and computes something else.
_CHANGE_NO_SHAPE = re.compile(r"head|(^|_)act|nonlin|stride|dilation")


def doubts_about(descent: Descent, best: Build, stored: set[Path]) -> tuple[Build, tuple[str, ...]]:
    """Return the attempt to use, and a phrase for each doubt. Stored values are not in doubt."""
    builds, doubts = descent.builds, []
    effects: dict[object, list[str]] = {}
    variables = [
        v for v in descent.variables(best) if v.part is VariablePart.VALUE and v.path not in stored
    ]
    variables.sort(
        key=lambda v: (v.path not in best.values, not _CHANGE_NO_SHAPE.search(v.path[-1]))
    )
    with suppress(BudgetSpentError):
        for variable in variables:
            knob, value = builds.knobs[variable.path], variable.read(builds, best.values)
            name = knob.name + "".join(f"[{json.dumps(step)}]" for step in variable.inner)
            found = variable.path in best.values
            is_stated = knob.given or builds.spec.kind is SpecKind.PRETRAINED
            if not found and (is_stated or type(value) not in (int, str)):
                continue
            if _changes_nothing(descent, variable, best):
                doubts.append(f"{name} (taken as {json.dumps(value)})" if found else name)
            elif found and type(value) is int:
                best, sizes = _likeliest_in_range(builds, variable, best)
                if len(sizes) > 1:
                    doubts.append(f"{name} (any of {sizes[0]} to {sizes[-1]} fits)")
                effect = changed_features(best, descent.nudged(variable, best)[1])
                effects.setdefault(effect or name, []).append(name)
    together = [names for names in effects.values() if len(names) > 1]
    return best, (*doubts, *(f"{' and '.join(names)} one by one" for names in together))


def _changes_nothing(descent: Descent, variable: Variable, best: Build) -> bool:
    builds = descent.builds
    value = variable.read(builds, best.values)
    if type(value) in (int, float):
        other, nudged = descent.nudged(variable, best)
        return bool(other != value and nudged.builds_like(best))
    options = [not value] if isinstance(value, bool) else builds.knobs[variable.path].choices
    if not options:
        return variable.path in best.values or bool(_CHANGE_NO_SHAPE.search(variable.path[-1]))
    others = (
        variable.written(builds, best.values, option) for option in options if option != value
    )
    return any(builds.run(values).builds_like(best) for values in others)


def _likeliest_in_range(builds: Builds, variable: Variable, best: Build) -> tuple[Build, range]:
    value = variable.read(builds, best.values)

    def attempt(size: int) -> Build:
        return builds.run(variable.written(builds, best.values, size))

    def reach(direction: int) -> int:
        def fits(distance: int) -> bool:
            size = value + direction * distance
            return size > 0 and distance < _WIDEST_RANGE and attempt(size).builds_like(best)

        beyond = 1
        while fits(beyond):
            beyond *= 2
        return bisect_left(range(beyond), True, beyond // 2 + 1, key=lambda d: not fits(d)) - 1

    sizes = range(value - reach(-1), value + reach(1) + 1)
    # An image's size is a multiple of its patches', which is the length of the range. Otherwise
    # people choose a size with many factors of two.
    roundest = max(sizes, key=lambda size: size & -size)
    chosen = attempt(sizes[0] if not sizes[0] % len(sizes) else roundest)
    return (chosen if chosen.builds_like(best) else best), sizes
