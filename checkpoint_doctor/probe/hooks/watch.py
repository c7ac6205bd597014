"""What all hooks in one process share: the line to the doctor, and a way to undo them."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

from .events import HookFailed
from .wire import Answers, Envelope

_Part = TypeVar("_Part")
_ABSENT = object()


class Watch:
    def __init__(self, consult: Callable[[Envelope, Answers], Any], fix: bool) -> None:
        self.fix = fix
        self.active = True
        # Where only a block is watched: its frame, and its first line.
        self.outermost: FrameType | None = None
        self.first_line = 0
        # Each is called when the program, or one of its threads or tests, has come to an end.
        self.endings: list[Callable[[Watch], object]] = []
        self.undo: list[Callable[[], object]] = []
        # `inside` is set while a hook works, or a loader that is watched as a whole.
        self.thread = threading.local()
        self._consult = consult
        self._parts: dict[object, Any] = {}
        self._seen: set[object] = set()
        self._numbers = itertools.count()

    def part(self, kind: type[_Part]) -> _Part:
        """Return this process's one object of a class, such as its record of loaded files."""
        if kind not in self._parts:
            self._parts[kind] = kind()
        part: _Part = self._parts[kind]
        return part

    def token(self) -> str:
        """Return a name that no other event of any process has."""
        return f"{os.getpid()}.{id(self)}.{next(self._numbers)}"

    def is_first(self, occasion: object) -> bool:
        is_new = occasion not in self._seen
        self._seen.add(occasion)
        return is_new

    def send(self, event: Mapping[str, object], answers: Answers | None = None) -> Any:
        """Wait for the doctor's reply. `answers` are for the questions that it may ask first."""
        return self._consult((os.getpid(), os.getcwd(), event), answers or {})

    def safely(self, work: Callable[..., Any], *arguments: object) -> Any:
        """A fault in a hook becomes a note in the report, and the program goes on."""
        try:
            return work(*arguments)
        except Exception as error:
            with suppress(Exception):
                if self.is_first(text := f"{type(error).__name__}: {error}"):
                    self.send(HookFailed(kind="hook-failed", text=text))
            return None

    def replace(self, owner: Any, name: str, value: object) -> None:
        before = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)

        def restore() -> None:
            # If other code has wrapped our wrapper since, leave both: ours is inactive by now.
            if vars(owner).get(name) is not value:
                return
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        self.undo.append(restore)

    def stop(self) -> None:
        self.active = False
        while self.undo:
            self.undo.pop()()
