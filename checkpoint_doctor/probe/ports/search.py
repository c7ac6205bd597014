"""Tries arrangements, the likeliest first, starting from the attempt that has got furthest."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import count

from ..running.inputs import Inputs
from ..running.outputs import difference
from .attempt import Choice, PortAttempt
from .options import TOLERANCE, OldUses, Option
from .sides import NewSide
from .trace import Trace

# A cost says how unlikely an option is. Changing an earlier choice costs this much more for each
# later product that got the right input, and nothing above the highest cost is tried.
_COST_PER_PRODUCT_UNDONE = 1.75
_HIGHEST_COST = 5.25
# Attempts in a row that get no further.
_PATIENCE = 2500


class Search:
    def __init__(self, side: NewSide, old: Trace, inputs: Inputs) -> None:
        self.side, self.inputs = side, inputs
        self.old_uses = OldUses(old.uses)
        self.old = old
        self.best: PortAttempt | None = None
        self.is_solved = False
        self._attempts_without_gain = 0
        self._order = count()
        # The cost, a tie-breaker, earlier choices, how many of those to keep, and the next option.
        self._queue: list[tuple[float, int, Sequence[Choice], int, Option]] = []

    def step(self) -> bool:
        """Make one attempt, and tell whether there is a reason for another."""
        cost, forced = 0.0, []
        if self.best is not None:
            cost, _, choices, kept, option = heapq.heappop(self._queue)
            forced = [*choices[:kept], choices[kept]._replace(option=option)]
        attempt = PortAttempt(self.side, self.old_uses, forced)
        attempt.run(self.inputs)
        self._attempts_without_gain += 1
        if attempt.outputs is not None:
            self.is_solved = difference(self.old.outputs, attempt.outputs).within(TOLERANCE)
        if self.is_solved or self.best is None or self._score(attempt) > self._score(self.best):
            self.best, self._attempts_without_gain, self._queue = attempt, 0, []
            self._add_alternatives(attempt, 0, 0.0, _COST_PER_PRODUCT_UNDONE)
        else:
            self._add_alternatives(attempt, len(forced), cost, 0.0)
        return not self.is_solved and bool(self._queue) and self._attempts_without_gain < _PATIENCE

    def _score(self, attempt: PortAttempt) -> tuple[int, int]:
        return len(attempt.matches), attempt.clues.count_among(self.old.clues)

    def _add_alternatives(
        self, attempt: PortAttempt, start: int, cost_so_far: float, step_cost: float
    ) -> None:
        choices, level = [*attempt.choices, *filter(None, [attempt.open])], attempt.level
        for position, choice in enumerate(choices[start:], start):
            base = cost_so_far + step_cost * max(0, level - choice.level)
            if base > _HIGHEST_COST:
                continue
            for cost, option in _others(choice, choice is attempt.open):
                if base + cost <= _HIGHEST_COST:
                    entry = (base + cost, next(self._order), choices, position, option)
                    heapq.heappush(self._queue, entry)


def _others(choice: Choice, is_open: bool) -> Iterator[tuple[float, Option]]:
    options = choice.menu.options
    least = 0.0 if is_open else min(cost for cost, _ in options)
    for cost, option in options:
        if is_open or option != choice.option:
            yield max(cost - least, 0.25) + (1 if choice.is_repeat else 0), option
