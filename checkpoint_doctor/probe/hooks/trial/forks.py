"""Imports a program's libraries once, and forks to run it, as `python` would, for each trial."""

from __future__ import annotations

import atexit
import importlib
import os
import pickle
import runpy
import sys
import threading
import types
from contextlib import suppress
from typing import Any

from .. import install
from ..events import Tally
from ..watch import Watch
from .progress import Counts, seed


def serve() -> None:
    del sys.path[0]
    os.chdir("/")
    requests, replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    watch = install.start_for_a_process(is_trial=True)
    with suppress(EOFError):
        while True:
            kind, *fields = pickle.load(requests)
            if kind == "import":
                _import(*fields)
                os.write(replies, b"0\n")
            elif child := os.fork():
                os.write(replies, b"%d\n" % child)
                os.write(replies, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            else:
                requests.close()
                os.close(replies)
                try:
                    os._exit(_run(watch, *fields))
                finally:
                    os._exit(1)


def _import(names: list[str]) -> None:
    for name in names:
        with suppress(Exception, SystemExit):
            importlib.import_module(name)


def _run(watch: Watch, words: list[str], variables: dict[str, str], folder: str, log: str) -> int:
    os.setsid()
    os.chdir(folder)
    os.environ.update(variables)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.dup2(output, stream.fileno())
    importlib.invalidate_caches()
    watch.part(Counts).opened.clear()
    for name in (name for name in install.SEEDED if name in sys.modules):
        seed(watch, sys.modules[name])
    watch.send(Tally(kind="counted", what="process"))
    status = _as_main(words[1:] if words[0] == "-u" else words)
    # What Python does as it exits, without the half second in which it frees torch.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    sys.stdout.flush()
    return status


def _as_main(words: list[str]) -> int:
    main: Any = types.ModuleType("__main__")
    # The old one holds this function's caller.
    sys.modules["__server__"], sys.modules["__main__"] = sys.modules["__main__"], main
    try:
        if words[0] == "-m":
            sys.argv = ["-m", *words[2:]]
            sys.path.insert(0, os.getcwd())
            runpy._run_module_as_main(words[1])  # type: ignore[attr-defined]
        else:
            sys.argv, main.__file__ = words, os.path.abspath(words[0])
            sys.path.insert(0, os.path.dirname(os.path.realpath(words[0])))
            with open(words[0], "rb") as file:
                code = compile(file.read(), main.__file__, "exec", dont_inherit=True)
            exec(code, vars(main))
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException as error:
        sys.last_value = error
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
