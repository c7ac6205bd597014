"""Printing: width, colour, encodings, closed pipes and progress bars."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.core.text import printable
from checkpoint_doctor.report.text.page import Page

_DEFAULT_WIDTH, _WIDEST = 80, 120
# Short work shows no bar, and so does not pay for importing one.
_QUIET_SECONDS = 0.4


def width() -> int:
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal():
        return max(int(columns), 40)
    try:
        return min(
            max(os.get_terminal_size(sys.stdout.fileno()).columns or _DEFAULT_WIDTH, 40), _WIDEST
        )
    except (AttributeError, OSError, ValueError):
        return _DEFAULT_WIDTH


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _wants_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (
        bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)
    )


def write(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    if not text.isascii() and not encoding.lower().startswith("utf"):
        from checkpoint_doctor.report.text.statistics import ASCII_BLOCKS, BLOCKS

        text = text.translate(str.maketrans(BLOCKS, ASCII_BLOCKS))
        text = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        # The pipe was closed. The exit status must still be the report's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_document(text: str) -> None:
    """Write what another program will read, which expects UTF-8 whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    write(text)


def show(page: Page, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    if not _wants_colour(stream):
        write(page.plain(), stream)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(force_terminal=True, soft_wrap=True)
    with console.capture() as capture:
        console.print(Text("\n").join(Text.assemble(*line) for line in page.lines))
    write(capture.get(), stream)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Advance]:
    if not _is_terminal(sys.stderr):
        yield lambda _: None
        return
    started, lock = time.monotonic(), threading.Lock()
    done = 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal done, bar
        with lock:
            done += amount
            if bar is None and time.monotonic() - started > _QUIET_SECONDS:
                bar = stack.enter_context(_new_bar())
                bar.add_task(printable(label), total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def status_line() -> Iterator[Callable[[str], object]]:
    """Show what is going on, in one line of a terminal that is gone afterwards."""
    if sys.stderr is None or not _is_terminal(sys.stderr):
        yield str
        return
    from rich.console import Console

    with Console(stderr=True).status("Starting") as status:
        yield status.update


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )
