"""The worker's loop: it reads requests, answers them, and ends when the doctor does.

A request is `{"kind", "seconds", "fields"}`, and its reply is `{"answer"}` or `{"failure"}`. Both
are pickles of dicts, lists, strings and numbers.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from typing import Any, BinaryIO

from .failures import Refusal, failure_of
from .guard.install import guard_files
from .guard.memory import memory_capped
from .guard.network import go_offline
from .plain_data import encode, read_message
from .requests.registry import handler_for
from .session import Session

_OLDEST_TORCH = (1, 13)


def serve(scratch: str, offline: bool) -> None:
    # Where Ctrl-C reaches us too, the parent decides, and ends us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # The model's prints, from Python or from C, go to stderr; its input() finds nothing.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    stack_file = os.open(os.path.join(scratch, "stack"), os.O_WRONLY | os.O_CREAT)
    # Before any thread starts, since the kernel's part of the guard is inherited.
    if offline:
        go_offline()
    session = Session(scratch, guard_files(scratch, may_cache=not offline))
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests, scratch), daemon=True).start()
    own_id = os.getpid()
    while True:
        reply = _reply_to(requests.get(), session, stack_file, offline)
        if os.getpid() != own_id:
            # The model's code forked, and its child has returned here.
            os._exit(0)
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def _listen(incoming: BinaryIO, requests: queue.SimpleQueue[bytes], scratch: str) -> None:
    """The pipe closes however the doctor ends, even by a kill."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            requests.put(read_message(incoming))
    shutil.rmtree(scratch, ignore_errors=True)
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def _reply_to(message: bytes, session: Session, stack_file: int, offline: bool) -> bytes:
    try:
        _import_torch()
        request: dict[str, Any] = pickle.loads(message)
        handler = handler_for(request["kind"])
        # Its watchdog needs no interpreter lock, so it also ends code that hangs in C.
        faulthandler.dump_traceback_later(request["seconds"], file=stack_file, exit=True)
        is_search = offline and request["kind"] in ("outline", "signature")
        with memory_capped() if is_search else nullcontext():
            return encode({"answer": handler(session, **request["fields"])})
    except BaseException as error:
        return encode({"failure": failure_of(error)})
    finally:
        faulthandler.cancel_dump_traceback_later()


def _import_torch() -> None:
    try:
        import torch
    except ImportError as error:
        raise Refusal(
            f"building a model needs torch, which cannot be imported by {sys.executable} "
            f"({error}). Install it, name the model's environment with --python, or give a "
            "manifest, which needs neither torch nor the model's code."
        ) from error
    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_TORCH:
        raise Refusal(
            f"{sys.executable} has torch {torch.__version__}, and building a model needs 1.13 or "
            "later. Name another environment with --python."
        )
