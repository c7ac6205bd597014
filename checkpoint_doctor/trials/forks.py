"""A Python that has imported the program's libraries once, and forks for each trial."""

import os
import pickle
import re
import select
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from checkpoint_doctor.watching.server import FORK_SERVER

_MOST_SECONDS_TO_IMPORT = 600


def can_fork(command: Sequence[str]) -> bool:
    """Tell whether the command is `python script` or `python -m module`, with nothing between."""
    is_python = re.fullmatch(r"python[\d.]*", os.path.basename(command[0])) is not None
    rest = list(command[2:] if command[1:2] == ["-u"] else command[1:])
    is_plain = rest[:1] == ["-m"] or (bool(rest) and rest[0].endswith(".py"))
    return hasattr(os, "fork") and is_python and is_plain


class ForkServer:
    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(
            [python, "-c", FORK_SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            bufsize=0,
        )
        self._send("import", ["torch"])

    def _send(self, *message: object) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(pickle.dumps(message, 4))

    def _receive(self, seconds: float) -> int | None:
        assert self.process.stdout is not None
        if not select.select([self.process.stdout], [], [], seconds)[0]:
            return None
        return int(self.process.stdout.readline() or -1)

    def prepare(self, modules: list[str]) -> None:
        """Wait until torch, and then these, are imported."""
        self._send("import", modules)
        for _ in range(2):
            self._receive(_MOST_SECONDS_TO_IMPORT)

    def start(self, words: Sequence[str], environment: Mapping[str, str], output: str) -> "Fork":
        self._send("run", list(words[1:]), dict(environment), os.getcwd(), output)
        number = self._receive(_MOST_SECONDS_TO_IMPORT)
        if number is None or number < 0:
            raise OSError("the fork server has ended")
        return Fork(self, number)


class Fork:
    """As much of `subprocess.Popen` as a trial needs."""

    def __init__(self, server: ForkServer, pid: int) -> None:
        self._server, self.pid = server, pid
        self._status: int | None = None

    def wait(self, timeout: Any = None) -> int:
        if self._status is None:
            self._status = self._server._receive(timeout)
        if self._status is None:
            raise subprocess.TimeoutExpired("a trial", timeout)
        return self._status
