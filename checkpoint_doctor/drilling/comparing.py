"""Finds what differs first between the steps after a save and the first steps of a resumed run.

State that was restored is compared exactly. What was computed since is not, as kernels may vary.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from checkpoint_doctor.probe.hooks.drill.events import Digests, Measured
from checkpoint_doctor.probe.hooks.events import Stack
from checkpoint_doctor.rules.program.resume_differs import State

# A scheduler's closed form and its recursion round differently.
_RATE_TOLERANCE = 1e-6
# No kernel's order of summing moves the norm of all gradients so far.
_BEYOND_KERNELS = 1e-2
# Gradients that differ by less than this are not looked into.
_ROUNDING = 1e-5


class Divergence(NamedTuple):
    state: State
    # Counted from the save, from 0.
    step: int
    keys: tuple[str, ...] = ()
    # What a file must hold to restore it: checksums, or the name of a kind of state.
    wanted: tuple[str, ...] = ()
    # The uninterrupted run's, and the resumed run's.
    values: tuple[float, float] | None = None


def _unequal(ours: Digests, theirs: Digests) -> list[str]:
    """A run may keep a further copy of a model, such as its best so far."""
    sets = {key: (set(digests), set(theirs[key])) for key, digests in ours.items() if key in theirs}
    return [key for key, (a, b) in sets.items() if not (a <= b or b <= a)]


def _tensors(state: State, step: int, table: Digests, keys: list[str]) -> Iterator[Divergence]:
    if keys:
        yield Divergence(
            state, step, tuple(keys), tuple(digest for k in keys for digest in table[k])
        )


def _apart(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float] | None:
    least = _RATE_TOLERANCE * max((abs(value) for value in ours if math.isfinite(value)), default=0)
    pairs = zip(ours, theirs, strict=False)
    return next(
        (p for p in pairs if not math.isclose(*p, rel_tol=_RATE_TOLERANCE, abs_tol=least / 1000)),
        None,
    )


def _gap(a: Measured, b: Measured) -> float:
    ours, theirs = a["gradient_norm"], b["gradient_norm"]
    return 0 if repr(ours) == repr(theirs) else abs(ours - theirs) / max(ours, theirs, 1e-30)


def other_generators(a: Measured, b: Measured) -> list[str]:
    return [
        name
        for name, states in a["random"].items()
        if b["random"].get(name, states)[1] != states[1]
    ]


def _inputs(step: int, a: Measured, b: Measured) -> Iterator[Divergence]:
    """A generator counts only if the step draws from it, and comes out otherwise."""
    states = {name: a["random"][name] for name in other_generators(a, b)}
    before = [name for name, state in states.items() if state[0] != state[1]]
    within = [name for name, state in states.items() if state[1] != state[2]]
    if None not in (a["batch"], b["batch"]) and a["batch"] != b["batch"]:
        # A loop may draw its next batch within the step.
        # Starting a DataLoader draws a seed, so its lost place would move the generator too.
        drawn = [] if b["starts_loader"] and not a["starts_loader"] else before or within
        if not drawn:
            yield Divergence(State.DATA, step)
    else:
        drawn = (within if _gap(a, b) else []) or (before if _gap(a, b) > _BEYOND_KERNELS else [])
    if drawn:
        yield Divergence(State.RANDOM, step, tuple(drawn), tuple(states[n][0] for n in drawn))


def _optimizer(step: int, a: Measured, b: Measured, is_first: bool) -> Iterator[Divergence]:
    ours, theirs = a["held"], b["held"]
    if is_first:
        state = ours["optimizer"]
        keys = [k for k in state if sorted(state[k]) != sorted(theirs["optimizer"].get(k, ()))]
        yield from _tensors(State.OPTIMIZER, step, state, keys)
    if rates := _apart(ours["rates"], theirs["rates"]):
        yield Divergence(State.RATE, step, ("lr",), tuple(ours["schedule_keys"].values()), rates)
    for name, value in ours["settings"].items():
        if values := _apart([value], [theirs["settings"].get(name, value)]):
            yield Divergence(State.OPTIMIZER, step, (name,), (), values)
    for name, schedules in ours["schedules"].items() if is_first else ():
        gaps = [_apart(x, y) for x in schedules for y in theirs["schedules"].get(name, ())]
        if gaps and all(gaps):
            yield Divergence(State.RATE, step, (name,), (ours["schedule_keys"][name],), gaps[0])


def differences(
    start: Measured, went_on: list[Measured], resumed: list[Measured]
) -> Iterator[Divergence]:
    """Yield causes before their consequences. `start` is the very first step of training."""
    stepped: set[int] = set()
    is_identical = True
    for step, (a, b) in enumerate(zip(went_on, resumed, strict=False)):
        ours, theirs = a["held"], b["held"]
        weights = _unequal(ours["weights"], theirs["weights"])
        late = [key for key in weights if key in {*a["late"], *b["late"]}]
        if not step:
            live = _live(start, went_on)
            early = [key for key in weights if key in live and key not in late]
            yield from _tensors(State.WEIGHTS, step, ours["weights"], early)
        yield from _optimizer(step, a, b, ours["optimizer_id"] not in stepped)
        stepped.add(ours["optimizer_id"])
        for x, y in zip(ours["scalers"], theirs["scalers"], strict=False) if not step else ():
            if values := _apart(x[:1], y[:1]) or _apart(x[1:], y[1:]):
                key = "scale" if x[0] != y[0] else "_growth_tracker"
                yield Divergence(State.SCALER, step, (key,), (State.SCALER,), values)
        # A later batch may be made by the model, and so vary with its kernels.
        is_identical &= not step or live.isdisjoint(weights)
        if is_identical:
            yield from _inputs(step, a, b)
        if not step:
            others = [key for key in _unequal(ours["others"], theirs["others"]) if key in live]
            yield from _tensors(State.OTHER, step, ours["others"], others)
        is_identical &= not _gap(a, b)


def loading_lines(found: Divergence, went_on: Measured, resumed: Measured) -> Stack | None:
    """Return the lines that loaded what differs. Another model's load does not count."""
    ours, theirs = went_on["held"], resumed["held"]
    names: list[str] = [found.state, *found.keys]
    for a, b in ((ours["weights"], theirs["weights"]), (ours["others"], theirs["others"])):
        names += (
            f"{k} {digest}"
            for k in found.keys
            for digest in b.get(k, ())
            if digest not in a.get(k, ())
        )
    return next(filter(None, map(theirs["restored_at"].get, names)), None)


def _live(start: Measured, went_on: list[Measured]) -> set[str]:
    """Name the tensors that training uses or changes. An idle head may differ without harm."""
    first, *later = (
        {**step["held"]["others"], **step["held"]["weights"]} for step in (start, *went_on)
    )
    changed = {k for table in later for k in table if sorted(table[k]) != sorted(first.get(k, ()))}
    return changed | {key for step in went_on for key in step["used"]}


def repeats(start: Measured, went_on: list[Measured], *runs: list[Measured]) -> bool:
    """Whether these runs computed the same bits."""
    live = _live(start, went_on)

    def outcome(step: Measured) -> object:
        tables = step["held"]["weights"], step["held"]["others"]
        digests = [{key: sorted(table[key]) for key in live & table.keys()} for table in tables]
        return digests, repr(step["gradient_norm"])

    first, *others = (list(map(outcome, run)) for run in runs)
    return all(other == first for other in others)


def unexplained(
    start: Measured, went_on: list[Measured], resumed: list[Measured]
) -> Divergence | None:
    """Return where the runs part although no restored state differs. A kernel may be the cause."""
    live, is_identical = _live(start, went_on), True
    for step, (a, b) in enumerate(zip(went_on, resumed, strict=False)):
        ours, theirs = a["held"], b["held"]
        keys = _unequal(ours["weights"], theirs["weights"]) + _unequal(
            ours["others"], theirs["others"]
        )
        if is_identical and (keys := [key for key in keys if key in live]):
            return Divergence(State.OTHER, step, tuple(keys))
        if _gap(a, b) > _ROUNDING:
            norms = a["gradient_norm"], b["gradient_norm"]
            return Divergence(State.OTHER, step, ("gradient norm",), (), norms)
        is_identical &= not _gap(a, b)
    return None
