"""Listens for the hooks of the watched processes, at an address that only this user can reach."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Listener
from typing import Any

from checkpoint_doctor.probe.hooks import wire
from checkpoint_doctor.probe.hooks.drill.events import DRILL
from checkpoint_doctor.probe.hooks.trial.events import TERMS
from checkpoint_doctor.watching.event import Event
from checkpoint_doctor.watching.journal import Journal

_STARTUP = os.path.join(os.path.dirname(wire.__file__), "startup")
FORK_SERVER = "from _ckpt_doctor_probe.hooks.trial.forks import serve; serve()"
# A socket's whole path may have about 100 bytes.
_LONGEST_FOLDER = 60


def hooked_environment() -> dict[str, str]:
    """Return the environment in which a Python finds the hooks. An outer doctor's terms go."""
    ours = (wire.ADDRESS, wire.FIX, TERMS, DRILL)
    path = os.pathsep.join(filter(None, (_STARTUP, os.getenv("PYTHONPATH"))))
    return {name: text for name, text in os.environ.items() if name not in ours} | {
        "PYTHONPATH": path
    }


@contextmanager
def listening(journal: Journal) -> Iterator[dict[str, str]]:
    """Yield the environment in which the hooks find the doctor."""
    is_short = sys.platform == "win32" or len(os.fsencode(tempfile.gettempdir())) < _LONGEST_FOLDER
    with tempfile.TemporaryDirectory(
        prefix="ckpt-doctor-", dir=None if is_short else "/tmp"
    ) as folder:
        address = None if sys.platform == "win32" else os.path.join(folder, "socket")
        with Listener(address, backlog=128) as listener:
            is_over = threading.Event()
            thread = threading.Thread(
                target=_accept, args=(listener, journal, is_over), daemon=True
            )
            thread.start()
            environment = hooked_environment() | {wire.ADDRESS: str(listener.address)}
            try:
                yield environment | ({wire.FIX: "1"} if journal.fix else {})
            finally:
                is_over.set()
                with suppress(OSError):
                    Client(listener.address).close()
                    thread.join()


def _accept(listener: Listener, journal: Journal, is_over: threading.Event) -> None:
    # The rules are imported while the program imports torch.
    from checkpoint_doctor.watching.events.registry import judge

    def converse(connection: Any) -> None:
        turn = threading.Lock()

        def ask(name: str, *arguments: object) -> Any:
            with turn:
                wire.send(connection, ("ask", name, arguments))
                return wire.receive(connection)

        with connection, suppress(EOFError, OSError):
            sent: wire.Envelope = wire.receive(connection)
            wire.send(connection, ("done", judge(journal, Event(*sent, ask))))

    while not is_over.is_set():
        with suppress(OSError):
            threading.Thread(target=converse, args=(listener.accept(),), daemon=True).start()
