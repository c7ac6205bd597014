"""Spreads jobs over threads. The kernels release the GIL, so threads are enough."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from checkpoint_doctor.core.progress import Advance

_Job = TypeVar("_Job")


class _StoppedError(Exception):
    pass


def run_all(
    work: Callable[[_Job, Advance], None], jobs: Sequence[_Job], threads: int, advance: Advance
) -> None:
    """Run every job. After a failure or Ctrl-C, the others stop at their next progress report."""
    pending = iter(jobs)
    failures: list[BaseException] = []

    def report(done_bytes: int) -> None:
        if failures:
            raise _StoppedError
        advance(done_bytes)

    def drain() -> None:
        try:
            for job in pending:
                report(0)
                work(job, report)
        except BaseException as error:
            failures.append(error)

    helpers = [threading.Thread(target=drain) for _ in range(min(threads, len(jobs)) - 1)]
    for helper in helpers:
        helper.start()
    drain()
    for helper in helpers:
        while helper.is_alive():
            try:
                helper.join()
            except BaseException as error:
                failures.append(error)
    if failures:
        raise failures[0]
