"""Lets the doctor search for arguments that fit, once the program has come to its end.

The models are built in a forked copy of the program, where no file or stream can be changed.
"""

from __future__ import annotations

import atexit
import os
import shutil
import signal
import sys
import tempfile
import warnings
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from ..tensors import slots
from . import escapes, lines, wire
from .constructions import Construction, Constructions
from .contents import library_text
from .watch import Watch

_MOST_REMEMBERED = 16
# A fork can deadlock on a lock that another thread held.
_MOST_SECONDS = 30
_WRAPPED = ("module", "_orig_mod")

Misfit = tuple[Construction, list[type]]


class _Misfits(dict[str, Misfit]):
    """By the token of the load."""


def remember(watch: Watch, token: str, model: nn.Module) -> dict[str, Any]:
    """Keep the way to build a model that did not fit. Return the lines that built it."""
    known, misfits = watch.part(Constructions), watch.part(_Misfits)
    layers = {name: known.of(module) for name, module, _, _ in slots(model)}
    while len(model._modules) == 1 and next(iter(model._modules)) in _WRAPPED:
        model = next(model.children())
    whole = known.of(model)
    if whole is not None and whole.arguments is not None and hasattr(os, "fork"):
        bases = (base for module in model.modules() for base in type(module).__mro__)
        misfits[token] = whole, list(dict.fromkeys(bases))
        if watch.is_first("misfit"):
            # The latest handler runs first. One of torch's takes its meta kernels away.
            atexit.register(watch.safely, escapes.at_exit, watch)
        if len(misfits) > _MOST_REMEMBERED:
            del misfits[next(iter(misfits))]
    return {
        "class": type(model).__name__,
        "library": library_text(type(model).__module__.partition(".")[0]),
        "command": sys.argv[1:],
        "unset": [n for n, value in ((whole and whole.arguments) or {}).items() if value is None],
        "model": whole and lines.absolute(whole.line),
        "layers": {name: lines.absolute(built.line) for name, built in layers.items() if built},
    }


def offer(watch: Watch) -> None:
    misfits, copies = watch.part(_Misfits), dict[str, _Copy]()

    def rebuild(token: str, kind: str, fields: dict[str, Any]) -> Any:
        with suppress(EOFError, OSError):
            if token not in copies:
                copies[token] = _Copy(watch, misfits[token])
            return copies[token].ask(kind, fields)

    try:
        if misfits:
            watch.tell("ending", {"rebuild": rebuild}, tokens=list(misfits))
    finally:
        for copy in copies.values():
            copy.close()


class _Copy:
    def __init__(self, watch: Watch, misfit: Misfit) -> None:
        from multiprocessing.connection import Pipe

        self._scratch = tempfile.mkdtemp(prefix="ckpt-doctor-")
        self._connection, other = Pipe()
        with other, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._process = os.fork()
            if not self._process:
                try:
                    _serve(watch, misfit, other, self._scratch)
                finally:
                    os._exit(0)

    def ask(self, kind: str, fields: dict[str, Any]) -> Any:
        wire.send(self._connection, (kind, fields))
        if not self._connection.poll(_MOST_SECONDS):
            raise TimeoutError
        return wire.receive(self._connection)

    def close(self) -> None:
        self._connection.close()
        with suppress(OSError):
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _serve(watch: Watch, misfit: Misfit, connection: Any, scratch: str) -> None:
    # Logs, pipes and sockets that the program has open all lead nowhere.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {nowhere, connection.fileno()}:
        os.dup2(nowhere, descriptor)
    watch.stop()
    torch.set_num_threads(1)
    from ..guard.install import guard_files
    from ..requests.registry import handler_for
    from ..session import Session
    from .rebuilder import Rebuilder

    session, rebuilder = Session(scratch, guard_files(scratch)), Rebuilder(*misfit)
    while True:
        kind, fields = wire.receive(connection)
        if kind == "given":
            wire.send(connection, rebuilder.given())
        else:
            session.makers[fields["spec"]["target"], fields["spec"]["attribute"]] = rebuilder
            wire.send(connection, handler_for(kind)(session, **fields))
