"""One trial, inside the sandbox: lay out the folder, start the command, and watch it to its end."""

import json
import linecache
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.diagnosis.screening import Screen
from checkpoint_doctor.trials.changes import Setting
from checkpoint_doctor.trials.forks import Fork, ForkServer, can_fork
from checkpoint_doctor.trials.outcome import Ending, Limits, Outcome
from checkpoint_doctor.trials.sandbox import Namespaces, Sandbox, kill, memory_of
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.observed import TERMS, Terms
from checkpoint_doctor.watching.process import cannot_start, program_in
from checkpoint_doctor.watching.server import hooked_environment, listening

_SECONDS_BETWEEN_LOOKS = 0.05
_SHARE_OF_MEMORY = 0.85
_OUTPUT_BYTES = 1 << 18
# Every trial has the same, so that their outputs can be compared.
HASH_SEED = "1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    setting: Setting
    config: Config
    limits: Limits
    may_fork: bool = False
    seed: int = 0
    hash_seed: str = HASH_SEED
    screen: Screen | None = None


class Runs:
    def __init__(self, sandbox: Sandbox, original: str, say: Callable[[str], object]) -> None:
        self.say = say
        self.sandbox, self._original = sandbox, original
        self._server: ForkServer | None = None
        self._most_memory = _SHARE_OF_MEMORY * _available_memory()

    def close(self) -> None:
        if self._server is not None:
            self._server.process.kill()

    def warm_up(self, command: list[str]) -> None:
        """Have torch imported for the trials to come, while the first run goes on."""
        if can_fork(command) and isinstance(self.sandbox, Namespaces):
            with suppress(OSError):
                environment = hooked_environment() | {"PYTHONHASHSEED": HASH_SEED}
                self._server = ForkServer(command[0], environment)

    def prepare_forks(self, modules: list[str]) -> bool:
        """Return whether trials can be forked. Libraries write caches as they are imported."""
        with suppress(OSError), self.sandbox.fresh_disk():
            if self._server is not None:
                self._server.prepare(modules)
                return True
        return False

    @contextmanager
    def laid_out(self, setting: Setting, lasting: bool = False) -> Iterator[None]:
        """Within the block, the working folder is as the setting has it."""
        with self.sandbox.fresh_disk(lasting=lasting):
            for path, data in setting.texts.items():
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).unlink() if data is None else Path(path).write_bytes(data)
            for path, staged in setting.added.items():
                _add(path, staged, may_link=isinstance(self.sandbox, Namespaces))
            # A rename in an overlay would copy the file.
            for path, target in setting.moved.items():
                os.unlink(path)
                os.makedirs(os.path.dirname(target), exist_ok=True)
            linecache.clearcache()
            yield

    def run(self, order: Order) -> Outcome:
        with self.laid_out(order.setting):
            command = order.setting.command
            journal = Journal(order.config, program_in(command), False)
            journal.screen = order.screen
            terms = Terms(
                seed=order.seed,
                least_progress=order.limits.least_progress,
                seconds_after_progress=order.limits.seconds_after_progress,
            )
            variables = {"PYTHONHASHSEED": order.hash_seed, TERMS: json.dumps(terms)}
            return self.watch(journal, command, variables, order.limits.seconds, order.may_fork)

    def watch(
        self,
        journal: Journal,
        command: list[str],
        variables: dict[str, str],
        seconds: float,
        may_fork: bool = False,
    ) -> Outcome:
        """Run a command on the disk as it is now."""
        folder = self.sandbox.folder
        words = [command[0], *(word.replace(self._original, folder) for word in command[1:])]
        with listening(journal) as environment, tempfile.NamedTemporaryFile() as output:
            environment |= {"PWD": folder, "PYTHONUNBUFFERED": "1", **variables}
            process = self._start(words, environment, output.name, may_fork)
            started = time.monotonic()
            try:
                ending = self._wait(process, journal, started + seconds)
            finally:
                status = self._end(process)
            took = time.monotonic() - started
            output.seek(max(os.fstat(output.fileno()).st_size - _OUTPUT_BYTES, 0))
            text = output.read().decode(errors="replace")
        journal.has_ended_well = ending is Ending.EXITED and status == 0
        files, cures = journal.conclude()
        return Outcome(
            ending=ending,
            status=status if ending is Ending.EXITED else None,
            seconds=took,
            output=text,
            files=tuple(files),
            observed=journal.observed,
            source_cures=tuple(cures),
        )

    def _start(
        self, words: list[str], environment: dict[str, str], output: str, may_fork: bool
    ) -> "subprocess.Popen[bytes] | Fork":
        if may_fork and self._server is not None and can_fork(words):
            with suppress(OSError):
                return self._server.start(words, environment, output)
        try:
            with open(output, "ab") as file:
                return subprocess.Popen(
                    words,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        except OSError as error:
            raise cannot_start(words[0], error.strerror) from None

    def _others(self) -> list[int]:
        return self.sandbox.processes([self._server.process.pid] if self._server else [])

    def _wait(
        self, process: "subprocess.Popen[bytes] | Fork", journal: Journal, deadline: float
    ) -> Ending:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
                return Ending.EXITED if journal.observed.refused is None else Ending.REFUSED_A_FILE
            if journal.observed.refused is not None:
                return Ending.REFUSED_A_FILE
            if journal.observed.has_shown_enough:
                return Ending.SHOWED_ENOUGH
            if time.monotonic() > deadline:
                return Ending.OUT_OF_TIME
            if memory_of(self._others()) > self._most_memory:
                return Ending.OUT_OF_MEMORY

    def _end(self, process: "subprocess.Popen[bytes] | Fork") -> int:
        with suppress(OSError, AttributeError):
            os.killpg(process.pid, signal.SIGKILL)
        if isinstance(process, subprocess.Popen):
            process.kill()
        kill(self._others())
        status = process.wait()
        # Orphans become our children. One of them may have forked while it was being killed.
        while os.getpid() == 1 and (left := self._others()):
            kill(left)
            for number in left:
                with suppress(ChildProcessError):
                    os.waitpid(number, 0)
        return status


def _add(path: str, staged: str, *, may_link: bool) -> None:
    if os.path.isdir(staged):
        shutil.copytree(staged, path, symlinks=True)
    elif may_link:
        os.symlink(staged, path)
    else:
        shutil.copyfile(staged, path)


def _available_memory() -> float:
    with suppress(OSError), open("/proc/meminfo", encoding="ascii") as table:
        return next(1024 * int(row.split()[1]) for row in table if row.startswith("MemAvailable"))
    return float("inf")
