"""Builds the model with one set of values after another, within a budget."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.model.search.gap import Gap, Shapes, gap_between
from checkpoint_doctor.model.search.knobs import ArgumentKnob, Path, Values, arguments_for
from checkpoint_doctor.model.spec import ModelSpec

# `WorkerModel.outline`: builds a spec, and returns the probe's reply.
Outline = Callable[..., Any]
# Given the model's shapes, if it has been built, returns those of the file's weights.
Held = Callable[[Shapes | None], Mapping[str, Dims]]

# This is CPU time, so that a busy machine finds what an idle one does.
SECONDS = 6.5
_MOST_BUILDS = 1500
UNBUILT_COST = 1 << 60


class BudgetSpentError(Exception):
    """The search has used its time, or its number of builds."""


@dataclass(frozen=True, slots=True)
class Build:
    values: Values
    # The probe's answer to `outline`.
    reply: dict[str, Any]
    # None where it did not build.
    gap: Gap | None

    @property
    def cost(self) -> int:
        return UNBUILT_COST if self.gap is None else self.gap.cost

    def builds_like(self, other: "Build") -> bool:
        return all(self.reply.get(part) == other.reply.get(part) for part in ("shapes", "ties"))


@dataclass(slots=True)
class Builds:
    """Remembers every build, so that trying the same values again costs nothing."""

    outline: Outline
    spec: ModelSpec
    knobs: dict[Path, ArgumentKnob]
    held: Held
    advance: Advance
    # Whether the file has the names of `ModelIndex.saved_as`.
    as_saved: bool = False
    seconds_left: float = SECONDS
    count: int = 0
    best: Build | None = None
    _attempts: dict[str, Build] = field(default_factory=dict)

    def value(self, values: Values, path: Path) -> Any:
        return values.get(path, self.knobs[path].default)

    def allow(self, seconds: float) -> None:
        """Start a further stage, with a budget of its own."""
        # Each stage gets 200 builds, however many came before.
        self.seconds_left, self.count = seconds, min(self.count, _MOST_BUILDS - 200)

    def run(self, values: Values, traced: Iterable[Path] = ()) -> Build:
        values = {path: value for path, value in values.items() if self._differs(path, value)}
        key = repr((sorted(values.items(), key=lambda item: item[0]), traced := list(traced)))
        if key not in self._attempts:
            if self.seconds_left <= 0 or self.count >= _MOST_BUILDS:
                raise BudgetSpentError
            self._attempts[key] = attempt = self._build(values, traced)
            if not traced and attempt.gap and (self.best is None or attempt.cost < self.best.cost):
                self.best = attempt
        return self._attempts[key]

    def _differs(self, path: Path, value: Any) -> bool:
        knob = self.knobs[path]
        return knob.required or repr(value) != repr(knob.default)

    def _build(self, values: Values, traced: list[Path]) -> Build:
        started = time.thread_time()
        arguments = arguments_for(self.spec.arguments, values)
        reply = self.outline(
            replace(self.spec, arguments=arguments, offline=True),
            traced=traced,
            most_parameters=8 * len(self.held(None)) + 2000,
            as_saved=self.as_saved,
        )
        shapes = reply.get("shapes")
        gap = None if shapes is None else gap_between(self.held(shapes), shapes, reply["ties"])
        seconds = reply["seconds"] + time.thread_time() - started
        self.count += 1
        self.seconds_left -= seconds
        self.advance(round(1000 * seconds))
        return Build(values, reply, gap)
