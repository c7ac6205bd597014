"""Moves one argument at a time towards the file, and two where one will not do.

A second build shows which sizes an argument decides, and how fast they grow with it. From that
comes the value that the file needs, even one that is no tensor's size, such as an image's.
"""

from collections import Counter
from collections.abc import Iterator
from math import exp, gcd, isfinite, log
from typing import Any

from checkpoint_doctor.model.search.builds import Build, Builds
from checkpoint_doctor.model.search.gap import Feature
from checkpoint_doctor.model.search.variables import Variable, VariablePart, variables_of

_MOST_FEATURES = 3
_MOST_STEPS = 7
_MOST_DIVISORS = 3
_MOST_SIDESTEPS = 8
_LARGEST = 1 << 31
_SMALL_VALUES = (1, 2, 3, 4, 5, 6, 7, 8)
# For a fraction: how many digits to keep, and what to add first.
_ROUNDINGS = ((2, 0), (4, 0), (4, 1e-4))


class Descent:
    def __init__(self, builds: Builds, *, with_given: bool) -> None:
        self.builds, self._with_given = builds, with_given
        # Whether no single argument is left that could help.
        self.tried_each = False
        # What moving each variable changed, and among which keys that was seen.
        self._effects: dict[Variable, tuple[frozenset[str], frozenset[Feature]]] = {}

    def run(self, start: Build) -> Build:
        best = self._descend(start)
        self.tried_each = True
        while best.cost and (better := self._leave_local_minimum(best)):
            best = self._descend(better)
        return best

    def variables(self, at: Build) -> list[Variable]:
        return variables_of(self.builds, at.values, with_given=self._with_given)

    def _value(self, variable: Variable, at: Build) -> Any:
        return variable.read(self.builds, at.values)

    def _descend(self, best: Build, fixed: Variable | None = None) -> Build:
        while best.cost:
            start = best
            if fixed is None:
                best = _cheapest(best, self._substitutions(best))
            if best is not start:
                continue
            for variable in self._likeliest_first(best):
                # An earlier move may have shortened the list that it lies in.
                exists = best is start or variable in self.variables(best)
                if best.cost and exists and variable != fixed:
                    best = _cheapest(best, self._moves(variable, best))
            if best is start:
                break
        return best

    def _likeliest_first(self, at: Build) -> list[Variable]:
        """Flags add and remove keys; numbers change sizes; None and fractions seldom do either."""
        assert at.gap is not None
        usual = (bool, int, str) if at.gap.unpaired else (int, bool, str)
        kinds = {variable: type(self._value(variable, at)) for variable in self.variables(at)}
        return sorted(kinds, key=lambda v: usual.index(kinds[v]) if kinds[v] in usual else 3)

    def _substitutions(self, at: Build) -> Iterator[Build]:
        """Most often an argument is itself the size that is wrong."""
        assert at.gap is not None
        wrong = Counter((at.gap.features.get(f), size) for f, size in at.gap.wanted.items())
        for (have, want), _ in wrong.most_common(2 * _MOST_FEATURES):
            alike = [v for v in self.variables(at) if repr(self._value(v, at)) == repr(have)]
            if have is not None and len(alike) <= _MOST_FEATURES:
                yield from (self._try(variable, at, want) for variable in alike)

    def _moves(self, variable: Variable, at: Build) -> Iterator[Build]:
        assert at.gap is not None
        value = self._value(variable, at)
        choices = self._choices(variable, value)
        for choice in choices:
            yield self._try(variable, at, choice)
        if value is None and not choices and self.builds.knobs[variable.path].kind != "text":
            at = self._try(variable, at, self._in_place_of_none(variable, at))
            yield at
            if at.gap is None:
                return
            value = self._value(variable, at)
        if type(value) in (int, float) and self._may_help(variable, at):
            yield from self._solutions(variable, at, value)

    def _choices(self, variable: Variable, value: Any) -> list[Any]:
        if isinstance(value, bool):
            return [not value]
        if variable.inner or variable.part is not VariablePart.VALUE:
            return []
        knob = self.builds.knobs[variable.path]
        return [True] if value is None and knob.kind == "bool" else list(knob.choices)

    def _in_place_of_none(self, variable: Variable, at: Build) -> Any:
        assert at.gap is not None
        size = next((size for (_, axis), size in at.gap.wanted.items() if axis >= 0), 8)
        return [size] if self.builds.knobs[variable.path].kind == "list" else size

    def _may_help(self, variable: Variable, at: Build) -> bool:
        assert at.gap is not None
        keys, effect = self._effects.get(variable, (frozenset(), frozenset()))
        if keys != at.reply["shapes"].keys():
            return True
        return not effect.isdisjoint(at.gap.wanted) or bool(effect and at.gap.unpaired)

    def nudged(self, variable: Variable, at: Build) -> tuple[Any, Build]:
        """Return another value that builds, if one is near. Doubling keeps a size divisible."""
        value = self._value(variable, at)
        near = (
            (2 * value, value / 2) if type(value) is float else (2 * value, value + 1, value // 2)
        )
        for other in (*near, value - 1, value + 2):
            if other != value and other > 0:
                attempt = self.builds.run(variable.written(self.builds, at.values, other))
                if attempt.gap is not None:
                    return other, attempt
        return value, at

    def _solutions(self, variable: Variable, at: Build, value: float) -> Iterator[Build]:
        other, nudged = self.nudged(variable, at)
        assert at.gap is not None and nudged.gap is not None
        yield nudged
        effect = changed_features(at, nudged)
        self._effects[variable] = frozenset(at.reply["shapes"]), effect
        kinds: dict[tuple[int, ...], list[Feature]] = {}
        for feature, size in at.gap.wanted.items():
            if feature in effect:
                sizes = (at.gap.features.get(feature, 0), nudged.gap.features.get(feature, 0), size)
                kinds.setdefault(sizes, []).append(feature)
        commonest = sorted(kinds.items(), key=lambda item: (item[1][0][1] >= 0, -len(item[1])))
        for (here, there, size), (feature, *_) in commonest[:_MOST_FEATURES]:
            yield from self._solve(variable, at, {value: here, other: there}, feature, size)
        if at.gap.unpaired and type(value) is int:
            changes_keys = at.reply["shapes"].keys() != nudged.reply["shapes"].keys()
            if changes_keys:
                yield self._try(variable, at, value - 1)
                yield self._try(variable, at, value + 1)
            # A size of 0 often means that there is no such layer.
            if changes_keys or effect:
                yield self._try(variable, at, 0)

    def _solve(
        self, variable: Variable, at: Build, points: dict[float, int], feature: Feature, size: int
    ) -> Iterator[Build]:
        whole = all(type(value) is int for value in points)
        failed: set[float] = set()
        for _ in range(_MOST_STEPS):
            guesses = [
                g for g in _guesses(points, size, whole) if g not in points and g not in failed
            ]
            if size in points.values() or not guesses:
                return
            attempt = self._try(variable, at, guesses[0])
            yield attempt
            if attempt.gap is None:
                failed.add(guesses[0])
            else:
                points[guesses[0]] = attempt.gap.features.get(feature, 0)

    def _try(self, variable: Variable, at: Build, value: Any) -> Build:
        """A width may build only once the number of heads or groups divides it."""
        builds = self.builds
        values = variable.written(builds, at.values, value)
        attempt = builds.run(values)
        is_size = type(value) is int and value > 0 and variable.part is not VariablePart.LENGTH
        if attempt.gap or not is_size:
            return attempt
        before = self._value(variable, at)
        others = [v for v in self.variables(at) if v.part is not VariablePart.LENGTH]
        counts = {other: other.read(builds, values) for other in others}
        divisors = [
            (other, count)
            for other, count in counts.items()
            if other.path != variable.path and type(count) is type(before) is int and count > 1
            if not before % count and value % count
        ]
        divisors.sort(key=lambda item: not any(w in item[0].path[-1] for w in ("head", "group")))
        for other, count in divisors[:_MOST_DIVISORS]:
            if (retried := builds.run(other.written(builds, values, gcd(count, value)))).gap:
                return retried
        return attempt

    def _leave_local_minimum(self, best: Build) -> Build | None:
        """Change one argument without gain, and then the others."""
        for variable, aside in self._sidesteps(best):
            moved = aside.gap is not None and not aside.builds_like(best)
            if moved and (better := self._descend(aside, variable)).cost < best.cost:
                return better
        return None

    def _sidesteps(self, best: Build) -> Iterator[tuple[Variable, Build]]:
        assert best.gap is not None
        wrong, unpaired = best.gap.wanted.keys(), best.gap.unpaired
        variables = self.variables(best)
        involved = [v for v in variables if v in self._effects and self._effects[v][1] & wrong]
        steps = [
            (variable, aside)
            for variable in variables
            for aside in self._moves(variable, best)
            if aside.gap and (wrong - aside.gap.wanted.keys() or unpaired - aside.gap.unpaired)
        ]
        yield from sorted(steps, key=lambda step: step[1].cost)[:_MOST_SIDESTEPS]
        # A size that is a product or a sum of two arguments.
        size = next(iter(best.gap.wanted.values()), 0)
        divisors = [d for d in range(len(_SMALL_VALUES) + 1, min(size, 512)) if not size % d]
        for value in (*_SMALL_VALUES, *divisors) if len(involved) > 1 else ():
            for variable in involved:
                if type(self._value(variable, best)) is int:
                    yield variable, self._try(variable, best, value)


def changed_features(first: Build, second: Build) -> frozenset[Feature]:
    """Return the counts of layers that differ, and the sizes that do among keys that both have."""
    assert first.gap is not None and second.gap is not None
    before, after = first.gap.features, second.gap.features
    return frozenset(
        feature
        for feature in before.keys() | after.keys()
        if before.get(feature) != after.get(feature)
        and (feature[1] < 0 or (feature in before and feature in after))
    )


def _cheapest(best: Build, attempts: Iterator[Build]) -> Build:
    for attempt in attempts:
        best = attempt if attempt.cost < best.cost else best
        if not best.cost:
            break
    return best


def _guesses(points: dict[float, int], size: int, whole: bool) -> list[float]:
    """Draw a line and a power law through the two nearest points, then halve the interval."""
    by_size = {found: value for value, found in points.items()}
    nearest = sorted(by_size, key=lambda found: abs(found - size))
    if len(nearest) < 2:
        return []
    (y0, y1), (x0, x1) = nearest[:2], (by_size[nearest[0]], by_size[nearest[1]])
    guesses = [x0 + (size - y0) * (x1 - x0) / (y1 - y0)]
    if min(x0, x1, y0, y1, size) > 0:
        power = exp(min(log(size / y0) * log(x1 / x0) / log(y1 / y0), 30)) * x0
        exact = not whole or abs(guesses[0] - round(guesses[0])) < 1e-9
        line_goes_first = exact and (y1 - y0) * (x1 - x0) > 0 and len(points) == 2
        guesses.insert(1 if line_goes_first else 0, power)
    below = [value for value, found in points.items() if found < size]
    above = [value for value, found in points.items() if found > size]
    if below and above:
        low, high = min(((a, b) for a in below for b in above), key=lambda p: abs(p[0] - p[1]))
        guesses = [g for g in guesses if min(low, high) < g < max(low, high)] + [(low + high) / 2]
    guesses = [guess for guess in guesses if isfinite(guess) and 0 <= guess < _LARGEST]
    if whole:
        return [near for guess in guesses for near in (round(guess), int(guess) + 1, int(guess))]
    # Code rounds a fraction of a size down, so the value may lie just above the exact one.
    return [round(guess + lift, digits) for guess in guesses for digits, lift in _ROUNDINGS]
