"""A plan: rounds of steps, each with its reason. Its steps refer to no file and to no model."""

from collections.abc import Iterator
from dataclasses import dataclass

from checkpoint_doctor.core.steps import Action, Repair, Step


@dataclass(frozen=True, slots=True)
class PlannedChange:
    """One line of the report. A repair whose `action` is empty is not reported."""

    repair: Repair
    # None for what was asked for.
    rule: str | None = None
    keys: tuple[str, ...] = ()
    # It follows from this input's damage or this output's form, so a recipe leaves it out.
    incidental: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    rounds: tuple[tuple[PlannedChange, ...], ...] = ()

    @property
    def changes(self) -> list[PlannedChange]:
        return [change for changes in self.rounds for change in changes if change.repair.action]

    def steps(self) -> Iterator[list[Step]]:
        for changes in self.rounds:
            yield [step for change in changes for step in change.repair.steps]

    def steps_that(self, action: Action) -> list[Step]:
        return [step for steps in self.steps() for step in steps if step.action is action]

    def fates(self) -> dict[str, str | None]:
        """Map each input key that a step moves to its final key; to None if its values are gone."""
        fates: dict[str, str | None] = {}
        # For each renamed key, its key in the input; None where a step created it.
        origins: dict[str, str | None] = {}
        for steps in self.steps():
            moves = {
                old: new
                for step in steps
                if step.action in (Action.RENAME, Action.EXTRACT)
                for old, new in zip(step.sources, step.targets, strict=True)
            }
            arrived = {new: origins.get(old, old) for old, new in moves.items()}
            for new, origin in arrived.items():
                if origin is not None and fates.get(origin, new) is not None:
                    fates[origin] = new
            after = origins | arrived
            for step in steps:
                if step.action in (Action.DROP, Action.COMPUTE, Action.DERIVE):
                    # A step takes keys as they were before its round, and adds them after it.
                    present = after if step.action is Action.DERIVE else origins
                    ended = [present.get(key, key) for key in step.keys]
                    fates |= dict.fromkeys(key for key in ended if key is not None)
            origins |= dict.fromkeys(moves) | arrived
        return fates
