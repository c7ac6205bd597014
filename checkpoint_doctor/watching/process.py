"""Runs the user's command as their shell would: the same streams, and each signal once."""

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from checkpoint_doctor.core.errors import DoctorError

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
# Ctrl-C and a batch system signal every process of a job, and `kill` signals us alone. A handler
# cannot tell which it was, but an idle third process can: it writes out the signals that it gets.
_WITNESS = """
import os, signal, sys
for number in sys.argv[1:]:
    signal.signal(int(number), lambda number, _: os.write(1, bytes([number])))
os.write(1, b"\\0")
os.read(0, 1)
"""
_WITNESS_SECONDS = 0.2


def run_command(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """Return the exit status, or minus the number of the signal that ended it."""
    started: list[subprocess.Popen[bytes]] = []
    with _passing_signals_on(started):
        try:
            started.append(subprocess.Popen(words, env=environment, close_fds=False))
        except OSError as error:
            step = f"Try `python {words[0]}`." if words[0].endswith(".py") else "Check the command."
            raise DoctorError(f"{words[0]} cannot be started: {error.strerror}. {step}") from error
        return started[0].wait()


@contextmanager
def _passing_signals_on(started: list["subprocess.Popen[bytes]"]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored for the program too.
    numbers = [
        number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)
    ]
    with ExitStack() as stack:
        witness = None
        if os.name == "posix":
            command = [sys.executable, "-I", "-S", "-c", _WITNESS, *(str(int(n)) for n in numbers)]
            pipes = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            )
            witness = stack.enter_context(pipes).stdout
            assert witness is not None
            witness.read(1)

        def pass_on(number: int, _: object) -> None:
            # On Windows, the console has told every process.
            if witness is None:
                return
            if not (select.select([witness], [], [], _WITNESS_SECONDS)[0] and witness.read(1)):
                for process in started:
                    process.send_signal(number)

        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


def program_in(words: Sequence[str]) -> str:
    """Return the script or module that a command runs."""
    script = next((word for word in words if word.endswith(".py") and os.path.isfile(word)), None)
    module = words[words.index("-m") + 1] if "-m" in words[:-1] else None
    return script or module or words[0]
