"""Says how far a trial has come and what it has read, and tells when it has shown enough."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from ...places import is_users
from ..watch import Watch
from .events import TERMS, Progress, Terms

_TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".txt", ".py")
_MOST_OPENED = 200
# A program that trains may first score its model on a whole data set.
_PATIENCE_BEFORE_A_STEP = 10


def terms() -> Terms:
    found: Terms = json.loads(os.environ[TERMS])
    return found


def seed(_: Watch, module: Any) -> None:
    """A program that sets no seed of its own would give other outputs in every trial."""
    # A fork server has no terms yet.
    if TERMS in os.environ:
        (module.manual_seed if module.__name__ == "torch" else module.seed)(
            1_000_003 + terms()["seed"]
        )


class Counts:
    def __init__(self) -> None:
        self.calls = self.steps = 0
        self.opened: dict[str, None] = {}
        self.has_optimizer = False
        self._first_call: float | None = None
        self._far_enough: float | None = None
        self._terms: Terms | None = None

    def advance(self, watch: Watch, *, calls: int = 0, steps: int = 0) -> None:
        self.calls, self.steps, now = self.calls + calls, self.steps + steps, time.monotonic()
        self._terms, self._first_call = self._terms or terms(), self._first_call or now
        seconds, least = self._terms["seconds_after_progress"], self._terms["least_progress"]
        if seconds is None:
            return
        is_waiting = (
            self.has_optimizer and now - self._first_call < _PATIENCE_BEFORE_A_STEP * seconds
        )
        if self.steps >= least or (self.calls >= least and not is_waiting):
            self._far_enough = self._far_enough or now
            if now - self._far_enough >= seconds and watch.is_first("enough"):
                from ..first_calls import settle

                settle(watch)
                report(watch, has_shown_enough=True)


def follow(watch: Watch) -> None:
    watch.endings.append(report)
    opened = watch.part(Counts).opened

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and len(opened) < _MOST_OPENED
            and isinstance(arguments[0], (str, os.PathLike))
        ):
            path = str(arguments[0])
            is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if is_read and path.lower().endswith(_TEXT_SUFFIXES) and is_users(path):
                opened[os.path.abspath(path)] = None

    sys.addaudithook(audit)


def report(watch: Watch, *, has_shown_enough: bool = False) -> None:
    counts = watch.part(Counts)
    modules = ((name, getattr(m, "__dict__", {})) for name, m in list(sys.modules.items()))
    files = {
        name: attributes["__file__"]
        for name, attributes in modules
        if isinstance(attributes.get("__file__"), str)
    }
    # A script's module has lost its name by the time that Python exits.
    sources = [path for path in (*sys.argv[:1], *files.values()) if path.endswith(".py")]
    watch.send(
        Progress(
            kind="progress",
            calls=counts.calls,
            steps=counts.steps,
            has_shown_enough=has_shown_enough,
            sources=[
                os.path.abspath(path) for path in sources if is_users(path) and os.path.isfile(path)
            ],
            opened=list(counts.opened),
            libraries=[
                n for n, path in files.items() if "-packages" in path and "__main__" not in n
            ],
        )
    )
