"""Every kind of event, with the function that judges it. What that returns is the reply."""

import threading
from collections.abc import Callable
from typing import Any

from checkpoint_doctor.core.text import shorten
from checkpoint_doctor.files.credentials import without_credentials
from checkpoint_doctor.probe.hooks.drill.events import DrillEvent
from checkpoint_doctor.probe.hooks.events import HookFailed, Mended, Tally, Uncaught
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


def _hook_failed(journal: Journal, event: Event[HookFailed]) -> None:
    _fault(journal, event.data["text"])


def _counted(journal: Journal, event: Event[Tally]) -> None:
    journal.counts[event.data["what"]] += 1


def _uncaught(journal: Journal, event: Event[Uncaught]) -> None:
    data = event.data
    failure = Failure(data["error"], data["text"], tuple(map(location, data["stack"])))
    journal.failed(event.process, data["token"], failure)


def _mended(journal: Journal, event: Event[Mended]) -> None:
    journal.mended(event.data["token"])


def _drill(journal: Journal, event: Event[DrillEvent]) -> bool:
    return journal.drill(event.data)


HANDLERS: dict[str, Callable[[Journal, Event[Any]], object]] = {
    "counted": _counted,
    "hook-failed": _hook_failed,
    "uncaught": _uncaught,
    "mended": _mended,
    "load": loads.load,
    "pretrained": pretrained.pretrained,
    "testimony": testimony.testimony,
    "account": accounts.account,
    "ran": accounts.ran,
    "stepped": accounts.stepped,
    "adapter": adapters.adapter,
    "folder": folders.folder,
    "read": files.read,
    "opened": files.opened,
    "absent": files.absent,
    "misuse": misuse.misuse,
    "outdated-layer": misuse.outdated_layer,
    "mapped": files.mapped,
    "save": files.save,
    "unexamined": files.unexamined,
    "worker-call": layouts.worker_call,
    "view": layouts.view,
    "written": layouts.written,
    "write": layouts.write,
    "device": layouts.device,
    "refusal": layouts.refusal,
    "optimizer": training_state.optimizer,
    "scheduler": training_state.scheduler,
    "scaler": training_state.scaler,
    "options": trial.options,
    "called": trial.called,
    "progress": trial.progress,
    "scored": trial.scored,
    "unpickles": trial.unpickles,
    **dict.fromkeys(("saving", "stepping", "measured"), _drill),
}
_READS = ("opened", "read", "pretrained", "folder", "adapter")
_ONE_AT_A_TIME = threading.RLock()


def judge(journal: Journal, event: Event[Any]) -> object:
    with _ONE_AT_A_TIME:
        try:
            if event.data["kind"] in _READS and event.path:
                journal.observed.reads.setdefault(event.path, event.lines)
            return HANDLERS[event.data["kind"]](journal, event)
        # The program is waiting, and must go on whatever happens here.
        except Exception as error:
            # A program that has shown enough is killed, perhaps while it is being asked.
            if not (journal.observed.has_shown_enough and isinstance(error, EOFError | OSError)):
                _fault(journal, f"{type(error).__name__}: {error}")
            return None
