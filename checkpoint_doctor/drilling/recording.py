"""Answers a drill's hooks: which save to interrupt at, which steps to measure, and when to stop."""

import os
import time
from dataclasses import dataclass, field
from itertools import takewhile

from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.probe.hooks.drill.events import DrillEvent, Measured, Saving, Stepping
from checkpoint_doctor.trials.watched_run import Runs
from checkpoint_doctor.watching.observed import Observed

# How many steps are compared.
STEPS = 4
# After a save without an optimizer, a whole one is awaited for this many times the steps so far,
# and at most for this long.
_PATIENCE, _PATIENCE_SECONDS = 20, 60
# The clock that dates files is coarser than `time.time`.
_TICK_SECONDS = 0.02
_ZIP_OR_PICKLE = (b"PK", b"\x80")


@dataclass(frozen=True, slots=True, kw_only=True)
class SavePoint:
    """All that was saved between two steps."""

    steps: int
    events: list[Saving]
    # The files that were written, with their sizes, the largest first.
    files: dict[str, int]

    @property
    def parts(self) -> set[str]:
        return {part for event in self.events for part in event["parts"]}

    @property
    def was_all_seen(self) -> bool:
        """Whether the hooks saw what each file holds. A copy of a file has the same size."""
        seen = sum(event["is_written"] for event in self.events)
        return "bytes" not in self.parts and len(set(self.files.values())) <= seen

    @property
    def checkpoint(self) -> str:
        """One file if it holds all, or else the folder of the pieces."""
        whole = [event for event in self.events if {"weights", "optimizer"} <= set(event["parts"])]
        paths = (os.path.realpath(event["path"]) for event in whole if event["path"])
        # A file may be written from memory, or under another name.
        path = next((path for path in paths if path in self.files), next(iter(self.files)))
        folder = os.path.dirname(path)
        has_pieces = sum(os.path.dirname(file) == folder for file in self.files) > 1
        return folder if has_pieces and not whole and folder != os.getcwd() else path


@dataclass(slots=True)
class Recording:
    """The first steps of a run. By rank, and then by the number of steps before each."""

    observed: Observed
    measured: dict[int, dict[int, Measured]] = field(default_factory=dict)
    steps: int = 0
    # Why the run was given up.
    obstacle: str | None = None
    _begun: dict[int, int] = field(default_factory=dict)

    def wanted(self) -> range:
        return range(STEPS)

    def compared(self, rank: int) -> list[Measured]:
        steps = self.measured.get(rank, {})
        return [steps[number] for number in takewhile(steps.__contains__, self.wanted())]

    def is_complete(self) -> bool:
        return all(self.wanted()[-1] in steps for steps in self.measured.values())

    def hear(self, event: DrillEvent) -> bool:
        """Return whether a step is to be measured."""
        if self.observed.has_shown_enough:
            return False
        if event["kind"] == "stepping":
            if event["steps"] <= self._begun.get(event["rank"], -1):
                return self.give_up(
                    "The steps cannot be followed: one failed or could not be measured, or two "
                    "processes of one rank train."
                )
            self._begun[event["rank"]] = event["steps"]
            self.measured.setdefault(event["rank"], {})
            self.steps = max(self.steps, event["steps"] + 1)
            return self.begins(event)
        if event["kind"] == "measured":
            self.measured[event["rank"]][event["steps"]] = event
            self.observed.has_shown_enough = self.is_complete()
        else:
            self.saves(event)
        return False

    def give_up(self, obstacle: str) -> bool:
        self.obstacle, self.observed.has_shown_enough = obstacle, True
        return False

    def begins(self, step: Stepping) -> bool:
        return step["steps"] in self.wanted()

    def saves(self, event: Saving) -> None:
        pass


class Interruption(Recording):
    """The run that goes on. Its disk is kept as the first step after a save begins.

    Ranks exchange gradients before each step, so by then all of them have finished saving.
    """

    def __init__(self, observed: Observed, runs: Runs) -> None:
        super().__init__(observed)
        self.save: SavePoint | None = None
        self.pending: dict[int, list[Saving]] = {}
        self._runs, self._deadline = runs, 0.0

    def wanted(self) -> range:
        return range(self.save.steps, self.save.steps + STEPS) if self.save else range(0)

    def is_complete(self) -> bool:
        if self.save is None or not super().is_complete():
            return False
        is_late = self.steps > _PATIENCE * self.save.steps or time.monotonic() > self._deadline
        return "optimizer" in self.save.parts or is_late

    def saves(self, event: Saving) -> None:
        if not event["in_background"]:
            self.pending.setdefault(event["steps"], []).append(event)
        elif event["parts"]:
            self.give_up(
                "The program saves in the background, so no step can be told as that of its "
                "checkpoint. For the drill, have it save in the thread that trains."
            )

    def begins(self, step: Stepping) -> bool:
        if self.save is None and step["steps"] % 10 == 1:
            self._runs.say(f"Training until the first save: step {step['steps']:,}")
        events = self.pending.pop(step["steps"], [])
        save = SavePoint(steps=step["steps"], events=events, files={})
        is_better = (
            not save.parts <= {"bytes"}
            if self.save is None
            else "optimizer" in save.parts - self.save.parts
        )
        if is_better and any(event["is_written"] for event in events):
            save.files.update(self._written_since(events[0]["time"] - _TICK_SECONDS))
        if save.files:
            try:
                self._runs.sandbox.keep_disk()
            except OSError as error:
                return self.give_up(
                    f"What the program wrote could not be copied ({shorten(str(error), 200)}). "
                    "TMPDIR names the folder that needs room for it."
                )
            self.save, self._deadline = save, time.monotonic() + _PATIENCE_SECONDS
        self.observed.has_shown_enough = self.is_complete()
        # The very first step shows which tensors training changes.
        return not step["steps"] or super().begins(step)

    def _written_since(self, moment: float) -> dict[str, int]:
        found = {}
        for path in self._runs.sandbox.written():
            if os.path.isfile(path) and (status := os.stat(path)).st_mtime >= moment:
                with open(path, "rb") as file:
                    if file.read(2).startswith(_ZIP_OR_PICKLE) or path.endswith(".safetensors"):
                        found[os.path.realpath(path)] = status.st_size
        return dict(sorted(found.items(), key=lambda pair: (-pair[1], pair[0])))
