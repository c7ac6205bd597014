"""Says which arguments a file cannot determine, and picks the likeliest of values that all fit."""

import json
import re
from bisect import bisect_left
from contextlib import suppress

from checkpoint_doctor.model.search.bench import BudgetSpentError, Build, Builds
from checkpoint_doctor.model.search.descent import Descent, changed_features
from checkpoint_doctor.model.search.knobs import Path
from checkpoint_doctor.model.search.slots import SlotPart, Variable
from checkpoint_doctor.model.spec import SpecKind

_WIDEST_RANGE = 1 << 12
# Asked about first, since a wrong one loads cleanly and computes something else.
_USUAL_SUSPECTS = re.compile(r"head|(^|_)act|nonlin|stride|dilation")


def doubts_about(descent: Descent, best: Build, stored: set[Path]) -> tuple[Build, tuple[str, ...]]:
    """Return the attempt to use, and a phrase for each doubt. Stored values are not in doubt."""
    bench, doubts = descent.bench, []
    effects: dict[object, list[str]] = {}
    slots = [s for s in descent.slots(best) if s.part is SlotPart.VALUE and s.path not in stored]
    slots.sort(key=lambda s: (s.path not in best.values, not _USUAL_SUSPECTS.search(s.path[-1])))
    with suppress(BudgetSpentError):
        for slot in slots:
            knob, value = bench.knobs[slot.path], slot.read(bench, best.values)
            name = knob.name + "".join(f"[{json.dumps(step)}]" for step in slot.inner)
            found = slot.path in best.values
            is_stated = knob.given or bench.spec.kind is SpecKind.PRETRAINED
            if not found and (is_stated or type(value) not in (int, str)):
                continue
            if _changes_nothing(descent, slot, best):
                doubts.append(f"{name} (taken as {json.dumps(value)})" if found else name)
            elif found and type(value) is int:
                best, sizes = _likeliest_in_range(bench, slot, best)
                if len(sizes) > 1:
                    doubts.append(f"{name} (any of {sizes[0]} to {sizes[-1]} fits)")
                effect = changed_features(best, descent.nudged(slot, best)[1])
                effects.setdefault(effect or name, []).append(name)
    together = [names for names in effects.values() if len(names) > 1]
    return best, (*doubts, *(f"{' and '.join(names)} one by one" for names in together))


def _changes_nothing(descent: Descent, slot: Variable, best: Build) -> bool:
    bench = descent.bench
    value = slot.read(bench, best.values)
    if type(value) in (int, float):
        other, nudged = descent.nudged(slot, best)
        return bool(other != value and nudged.builds_like(best))
    options = [not value] if isinstance(value, bool) else bench.knobs[slot.path].choices
    if not options:
        return slot.path in best.values or bool(_USUAL_SUSPECTS.search(slot.path[-1]))
    others = (slot.written(bench, best.values, option) for option in options if option != value)
    return any(bench.run(values).builds_like(best) for values in others)


def _likeliest_in_range(bench: Builds, slot: Variable, best: Build) -> tuple[Build, range]:
    value = slot.read(bench, best.values)

    def attempt(size: int) -> Build:
        return bench.run(slot.written(bench, best.values, size))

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
