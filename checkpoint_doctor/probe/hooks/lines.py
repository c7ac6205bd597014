"""Finds the lines of the program that a call or an error comes from."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from ..places import PROBE, is_users
from .events import Line as Line

_OURS = (PROBE, "<ckpt-doctor", "<frozen")


def is_torchs(path: str) -> bool:
    return path.startswith(os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep)


def absolute(line: Line) -> Line:
    return line if line[0].startswith("<") else (os.path.abspath(line[0]), line[1])


def _lines(frames: Iterable[tuple[FrameType, int]]) -> list[Line]:
    lines = ((frame.f_code.co_filename, number) for frame, number in frames)
    return [absolute(line) for line in lines if not line[0].startswith(_OURS)]


def stack() -> list[Line]:
    """Return the lines that are running, the innermost first."""
    return _lines(traceback.walk_stack(sys._getframe()))


def stack_of(error: BaseException) -> list[Line]:
    return _lines(traceback.walk_tb(error.__traceback__))[::-1]


def site(lines: list[Line]) -> Line:
    """Return the user's own line; or, if all is installed code, the first outside of torch."""
    outside = [line for line in lines if not is_torchs(line[0])] or lines or [("<unknown>", 0)]
    return next((line for line in outside if is_users(line[0])), outside[0])


class Callers:
    """The nearest line outside of torch, quickly enough for every call of `transpose`."""

    def __init__(self) -> None:
        self._passed_over: dict[str, bool] = {}

    def nearest(self) -> Line:
        frame = sys._getframe(1)
        while frame.f_back is not None:
            path = frame.f_code.co_filename
            passed_over = self._passed_over.get(path)
            if passed_over is None:
                passed_over = self._passed_over[path] = path.startswith(_OURS) or is_torchs(path)
            if not passed_over and frame.f_code.co_name != "__setattr__":
                break
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_lineno
