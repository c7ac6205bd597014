"""Every kind of event, with the function that judges it. What that returns is the reply."""

import threading
from collections.abc import Callable
from typing import Any

from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.watching.event import Event, location
from checkpoint_doctor.watching.events import (
    accounts,
    adapters,
    files,
    folders,
    layouts,
    loads,
    misuse,
    pretrained,
    testimony,
    training_state,
    trial,
)
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.observed import Failure


def _fault(journal: Journal, text: str) -> None:
    text = without_credentials(text)
    journal.note(
        f"ckpt-doctor could not examine something ({shorten(text, 300)}). The program went on."
    )


def _escape(journal: Journal, event: Event) -> None:
    lines = tuple(map(location, event["stack"]))
    journal.escaped(event["process"], event["token"], Failure(event["error"], event["text"], lines))


HANDLERS: dict[str, Callable[[Journal, Event], Any]] = {
    "start": lambda journal, _: journal.counts.update(["process"]),
    "fault": lambda journal, event: _fault(journal, event["text"]),
    "escape": _escape,
    "mended": lambda journal, event: journal.mended(event["token"]),
    "loaded": lambda journal, _: journal.counts.update(["load"]),
    "load": loads.load,
    "pretrained": pretrained.pretrained,
    "testimony": testimony.testimony,
    "account": accounts.account,
    "ran": accounts.ran,
    "stepped": accounts.stepped,
    "optimizes": lambda journal, _: journal.counts.update(["optimizer"]),
    "adapter": adapters.adapter,
    "folder": folders.folder,
    "read": files.read,
    "opened": files.opened,
    "misuse": misuse.misuse,
    "mapped": files.mapped,
    "save": files.save,
    "frequent": files.frequent,
    "layout": layouts.from_a_worker,
    "view": layouts.view,
    "written": lambda journal, event: journal.written.add(location(event["line"])),
    "write": layouts.write,
    "device": layouts.device,
    "refusal": layouts.refusal,
    "optimizer": training_state.optimizer,
    "scheduler": training_state.scheduler,
    "scaler": training_state.scaler,
    "options": trial.options,
    "called": trial.called,
    "progress": trial.progress,
    "unpickles": trial.unpickles,
}
_READS = ("opened", "read", "pretrained", "folder", "adapter")
_ONE_AT_A_TIME = threading.RLock()


def judge(journal: Journal, event: Event) -> Any:
    with _ONE_AT_A_TIME:
        try:
            if event["kind"] in _READS and event.path:
                journal.observed.reads.setdefault(event.path, event.lines)
            return HANDLERS[event["kind"]](journal, event)
        # The program is waiting, and must go on whatever happens here.
        except Exception as error:
            _fault(journal, f"{type(error).__name__}: {error}")
            return None
