"""Watches a block of this very process, with the hooks and the doctor side by side."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from checkpoint_doctor.probe.hooks import install, uncaught_errors, wire
from checkpoint_doctor.probe.hooks.watch import Watch
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.events.registry import judge
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.server import listening


@contextmanager
def watching_here(journal: Journal, block: FrameType) -> Iterator[None]:
    with listening(journal) as environment:
        own_id = os.getpid()

        def consult(sent: wire.Envelope, answers: wire.Answers) -> Any:
            # A DataLoader's forked worker has the hooks too, but only a copy of the journal.
            if os.getpid() != own_id:
                return wire.consult(environment[wire.ADDRESS], sent, answers)
            return judge(journal, Event(*sent, lambda name, *given: answers[name](*given)))

        watch = Watch(consult, journal.fix)
        watch.outermost, watch.first_line = block, block.f_lineno
        try:
            install.start(watch)
            yield
            watch.safely(uncaught_errors.at_end, watch)
        except Exception as error:
            watch.safely(uncaught_errors.report_uncaught, watch, error)
            raise
        finally:
            watch.outermost = None
            watch.stop()
