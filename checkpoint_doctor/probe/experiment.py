"""Keeps a build with guessed arguments quiet, short and small."""

from __future__ import annotations

import io
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from math import prod
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .old_torch import on_registration
from .placement import placed

_MOST_SECONDS = 6
_MOST_REAL_ELEMENTS = 50_000_000
_SIZED_BY_ARGUMENTS = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full)


class Overrun(BaseException):
    """Not an Exception, so that the model's code does not catch it."""


@contextmanager
def experimenting(placement: str, most_parameters: int = 100_000) -> Iterator[list[int]]:
    """Yield a list whose one item counts the parameters made so far."""
    made = [0]

    def count(*_: object) -> None:
        made[0] += 1
        if made[0] > most_parameters:
            raise Overrun("it makes far more parameters than the file has")

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(on_registration("parameter", count))
        if placement != "meta":
            stack.enter_context(_Small())
        stack.enter_context(placed(placement))
        stack.enter_context(_time_limit())
        yield made


class _Small(TorchFunctionMode):
    elements = 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _SIZED_BY_ARGUMENTS and str(kwargs.get("device")) != "meta":
            sizes = kwargs.get("size", args if not args or isinstance(args[0], int) else args[0])
            self.elements += prod(sizes) if isinstance(sizes, (tuple, list)) else 0
            if self.elements > _MOST_REAL_ELEMENTS:
                raise Overrun("it needs real values, and is too large to be built again and again")
        return func(*args, **kwargs)


@contextmanager
def _time_limit() -> Iterator[None]:
    """It counts the processor's time, so a busy machine does not change the result."""
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
    ):
        yield
        return

    def expire(_number: int, frame: Any) -> None:
        # An import that is cut short would leave its module broken.
        while frame is not None and "importlib" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame is None:
            raise Overrun("it takes too long")

    before = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS, _MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
