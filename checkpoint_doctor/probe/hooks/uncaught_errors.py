"""Tells the errors that end a program, a thread, a worker or a test from those that it catches."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import lines
from .events import Tally, Uncaught
from .watch import Watch
from .wrapping import Call, wrap

_LONGEST_TEXT = 50_000


def report_uncaught(watch: Watch, error: BaseException | None, *, for_certain: bool = True) -> None:
    """A DataLoader's worker only hands its error over, and the program may yet catch that."""
    if not isinstance(error, Exception) or "torch" not in sys.modules:
        return
    from . import folders
    from .failures import report

    token = next(filter(None, (report(watch, cause) for cause in _causes(error))), None)
    # A resume is judged as a whole, so that the report can name a checkpoint to go back to.
    folder = next(filter(None, map(folders.folder_at, _causes(error))), None)
    if folder is not None and (token is None or folder.is_resumed):
        token = folders.report(watch, error, folder, token)
    if for_certain:
        text, stack = str(error)[-_LONGEST_TEXT:], lines.stack_of(error)
        name = type(error).__name__
        watch.send(Uncaught(kind="uncaught", token=token, error=name, text=text, stack=stack))
        at_end(watch)


def at_end(watch: Watch) -> None:
    if "torch" in sys.modules:
        from .first_calls import settle

        settle(watch)
    for ending in watch.endings:
        ending(watch)


def _next_test(watch: Watch) -> None:
    if "torch" in sys.modules:
        from .first_calls import start_afresh

        start_afresh(watch)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Libraries often raise an error of their own in place of torch's."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def at_exit(watch: Watch) -> None:
    if not watch.active or not watch.is_first(("exit", os.getpid())):
        return
    # Python sets this before it calls sys.excepthook, whatever the program has put there.
    report_uncaught(watch, getattr(sys, "last_value", None))
    at_end(watch)


def into_torch(watch: Watch, torch: Any) -> None:
    import threading
    from multiprocessing import util

    wrap(watch, threading, "excepthook", _thread_ends)
    wrap(watch, util, "_exit_function", _child_ends)
    wrap(watch, sys, "exit", _exits)
    wrap(watch, torch._utils.ExceptionWrapper, "__init__", _worker_fails)
    watch.send(Tally(kind="counted", what="process"))


def _thread_ends(watch: Watch, call: Call) -> Iterator[None]:
    report_uncaught(watch, call.args[0].exc_value)
    yield


def _child_ends(watch: Watch, call: Call) -> Iterator[None]:
    """multiprocessing calls this on a child's way out, and then skips `atexit`."""
    report_uncaught(watch, sys.exc_info()[1])
    yield


def _exits(watch: Watch, call: Call) -> Iterator[None]:
    """Hydra and torch.multiprocessing.spawn print an error themselves, and exit."""
    if call.args and call.args[0]:
        report_uncaught(watch, sys.exc_info()[1])
    yield


def _worker_fails(watch: Watch, call: Call) -> Iterator[None]:
    report_uncaught(watch, sys.exc_info()[1], for_certain=False)
    yield


def into_pytest(watch: Watch, module: Any) -> None:
    with suppress(AttributeError):
        if not hasattr(module.check_interactive_exception, "__wrapped__"):
            wrap(watch, module, "check_interactive_exception", _test_ends)
        wrap(watch, module, "runtestprotocol", _test_starts)


def _test_starts(watch: Watch, call: Call) -> Iterator[None]:
    _next_test(watch)
    yield


def _test_ends(watch: Watch, call: Call) -> Iterator[None]:
    """pytest asks this whether to open its debugger: not for a skip or an expected failure."""
    yield
    if call.result:
        report_uncaught(watch, call.args[0].excinfo.value)


def into_unittest(watch: Watch, module: Any) -> None:
    wrap(watch, module.TestResult, "addError", _case_fails)
    wrap(watch, module.TestResult, "startTest", _test_starts)


def _case_fails(watch: Watch, call: Call) -> Iterator[None]:
    report_uncaught(watch, call.argument(2, "err")[1])
    yield
