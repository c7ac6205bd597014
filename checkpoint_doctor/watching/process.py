"""Runs the user's command as their shell would: the same streams, and each signal once."""

import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise

from checkpoint_doctor.core.errors import DoctorError

# All that would end the doctor, and that a program may handle. Faults such as SIGSEGV are our own.
_PASSED_ON = ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "VTALRM", "PROF", "XCPU")
_PASSED_ON_LINUX = ("IO", "PWR", "STKFLT")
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
_SECRET = re.compile(r"(?i)token(?!iz|s)|secret|passw|key|auth|credential")
# A number or a short lower-case word. Tokens are longer, or mix their cases.
_HARMLESS = re.compile(r"[-+0-9.e,]{1,12}|[a-z][a-z0-9_:.-]{0,15}|True|False")


def words_of(command: Sequence[str | os.PathLike[str]]) -> list[str]:
    if isinstance(command, str) or not command:
        raise DoctorError("Give the command as its words: `-- python job.py`, or a list in Python.")
    return [os.fspath(word) for word in command]


def run_command(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """Return the exit status, or minus the number of the signal that ended it."""
    started: list[subprocess.Popen[bytes]] = []
    with _passing_signals_on(started):
        try:
            started.append(subprocess.Popen(words, env=environment, close_fds=False))
        except OSError as error:
            raise cannot_start(words[0], error.strerror) from error
        return started[0].wait()


def cannot_start(word: str, reason: str | None) -> DoctorError:
    name, is_assignment, _ = word.partition("=")
    step = f"Try `python {word}`." if word.endswith(".py") else "Check the command."
    if is_assignment:
        step = f"Set {name} before `ckpt-doctor`, or start the command with `env`."
    return DoctorError(f"{name} cannot be started: {reason}. {step}")


def _signal_numbers() -> list[int]:
    names = [f"SIG{name}" for name in (*_PASSED_ON, *_PASSED_ON_LINUX)]
    real_time = range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)
    numbers = [*(getattr(signal, name) for name in names if hasattr(signal, name)), *real_time]
    # A signal that is ignored, as under nohup, stays ignored for the program too.
    return [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]


@contextmanager
def _passing_signals_on(started: list["subprocess.Popen[bytes]"]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = _signal_numbers()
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
    """Return the script or module that a command runs. Any other word may be a secret."""
    if os.path.basename(words[0]).startswith("python") and words[1:2] == ["-m"] and words[2:]:
        return words[2]
    script = next((word for word in words if word.endswith(".py") and os.path.isfile(word)), None)
    return script or words[0].partition("=")[0]


def without_secrets(words: Sequence[str]) -> list[str]:
    """Return a command as a report may show it. `...` stands for what the person must put back."""
    shown = [words[0]]
    for before, word in pairwise(words):
        name, equals, value = (
            word.partition("=") if re.match(r"[\w.+-]+=", word) else ("", "", word)
        )
        is_flag = not equals and re.fullmatch(r"--?[a-zA-Z][\w.-]*", word) and len(word) < 40
        is_named = _SECRET.search(name if equals else before if before[:1] == "-" else "")
        is_plain = _HARMLESS.fullmatch(value) or os.path.exists(value) or before == "-m"
        shown.append(word if is_flag or (is_plain and not is_named) else f"{name}{equals}...")
    return shown
