"""Puts what went wrong in the worker into words."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from .places import is_users


class Refusal(Exception):
    """The request cannot be met. The text names the cause and the next step."""


class LacksArguments(Exception):
    """Its one argument lists the names of those that were not given."""


class NeedsPackage(BaseException):
    """Not an Exception, so that the model's code does not catch it and go on."""

    def __init__(self, package: str) -> None:
        super().__init__(
            f"the model needs the package {package}, which is not installed, or lacks what is "
            "imported from it. A stand-in may have made or shaped a layer, so there is no verdict. "
            "Install it."
        )
        self.package = package


class Unnamed(Exception):
    """No attribute was named. Its one argument lists those that may be the model."""


class InConstructor(Exception):
    """Wraps an error that the constructor raised, which other arguments may avoid."""


def brief(error: object, most: int) -> str:
    text = " ".join(str(error).split())
    return text if len(text) <= most else f"{text[: most - 3]}..."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean `{name}`?" for name in get_close_matches(word, list(known), 1))


def where(error: BaseException) -> str:
    """Return ` at file.py:12` for the last line of the user's own code, or nothing."""
    frames = _users_frames(error)
    return f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""


def line_reached(error: BaseException) -> int:
    """Return the line that the user's outermost function had reached."""
    return next((frame.lineno or 0 for frame in _users_frames(error)), 0)


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]


def failure_of(error: BaseException) -> dict[str, Any]:
    """`worth_retrying` says that the model's own code raised, so another placement may do."""
    in_constructor = isinstance(error, InConstructor)
    error = (in_constructor and error.__cause__) or error
    same_anywhere = (
        Unnamed,
        NeedsPackage,
        LacksArguments,
        Refusal,
        SystemExit,
        ImportError,
        SyntaxError,
        NameError,
        KeyboardInterrupt,
    )
    return {
        "message": _message(error),
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "candidates": error.args[0] if isinstance(error, Unnamed) else [],
        "in_constructor": in_constructor,
        "worth_retrying": not isinstance(error, same_anywhere),
    }


def _message(error: BaseException) -> str:
    if isinstance(error, (Refusal, NeedsPackage)):
        return str(error)
    if isinstance(error, LacksArguments):
        names = ", ".join(f"`{name}`" for name in error.args[0])
        return f"the model would not build: it needs {names}. Give its arguments with --model-args."
    if isinstance(error, SystemExit):
        return (
            f"the code called exit({error.code!r}){where(error)} while it was imported or built. "
            'Put what runs as a script under `if __name__ == "__main__":`.'
        )
    text = brief(error, 400).rstrip(".")
    step = "Give its arguments with --model-args." if "argument" in text else "--debug shows where."
    return f"the model would not build: {type(error).__name__}{where(error)}: {text}. {step}"
