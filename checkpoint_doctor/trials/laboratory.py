"""The doctor's end of the sandbox."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.trials.host import Site, Status
from checkpoint_doctor.trials.sandbox import STAGING, remove_tree
from checkpoint_doctor.trials.watched_run import Runs

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
_Say = Callable[[str], object]
_START = "import sys; sys.path.append(sys.argv[1]); from checkpoint_doctor.trials import host as h"
_SECONDS_TO_LEAVE = 5


class Laboratory:
    def __init__(self, host: "subprocess.Popen[bytes]", scratch: str, say: _Say) -> None:
        self._host, self._say, self.staging = host, say, os.path.join(scratch, STAGING)
        os.mkdir(self.staging)

    def exchange(self, message: object) -> Any:
        assert self._host.stdin is not None and self._host.stdout is not None
        try:
            pickle.dump(message, self._host.stdin)
            self._host.stdin.flush()
            while isinstance(reply := pickle.load(self._host.stdout), Status):
                self._say(str(reply))
            return reply
        except (EOFError, BrokenPipeError):
            raise DoctorError(
                "The sandbox has ended by itself. If memory ran out, close other programs."
            ) from None

    def inside(
        self,
        work: Callable[Concatenate[Runs, _Given], _Result],
        *arguments: _Given.args,
        **_: _Given.kwargs,
    ) -> _Result:
        """Call a function of a module in the sandbox."""
        result: _Result = self.exchange((work, arguments))
        if isinstance(result, Exception):
            raise result
        return result


@contextmanager
def laboratory(
    command: Sequence[str], *, network: bool, is_isolated: bool, say: _Say = str
) -> Iterator[Laboratory]:
    if is_isolated and sys.platform != "linux":
        raise _no_sandbox("it needs Linux")
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="ckpt-doctor-"))
    values = (word.rpartition("=")[2] for word in command[1:])
    named = tuple(value for value in values if os.sep in value and "://" not in value)
    site = Site(
        folder=os.getcwd(),
        scratch=scratch,
        named=tuple(map(os.path.abspath, named)),
        network=network,
        is_isolated=is_isolated,
    )
    package = str(Path(__file__).parents[2])
    # -P keeps the person's own modules from hiding those that we import.
    words = [sys.executable, "-P", "-c", f"{_START}; h.main()", package]
    host = subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        opened = Laboratory(host, scratch, say)
        if (refusal := opened.exchange(site)) is not None:
            raise _no_sandbox(refusal.strerror)
        yield opened
    finally:
        if not is_isolated:
            with suppress(subprocess.TimeoutExpired, OSError):
                host.send_signal(signal.SIGINT)
                host.wait(_SECONDS_TO_LEAVE)
        host.kill()
        host.communicate()
        remove_tree(scratch)


def _no_sandbox(reason: str) -> DoctorError:
    return DoctorError(
        f"This system offers no sandbox ({reason}). --no-sandbox goes on in a plain copy of this "
        "folder, where the program can reach the network and change files elsewhere."
    )
