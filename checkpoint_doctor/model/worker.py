"""A process that runs the probe: how it starts, is asked, and ends."""

import os
import pickle
import queue
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from checkpoint_doctor import probe
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.text import count_text
from checkpoint_doctor.model.interpreter import interpreter_for
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.probe.places import is_users
from checkpoint_doctor.probe.plain_data import encode, read_message

_MAIN = os.path.join(os.path.dirname(probe.__file__), "__main__.py")
# The worker ends itself at --model-timeout, counted from when it has imported torch. This much
# later the doctor gives up on one that has not.
_GRACE_SECONDS = 120
_POLL_SECONDS = 0.2
_FRAME = re.compile(r'File "(.*)", line (\d+) in')


class RequestError(DoctorError):
    """The worker failed at a request, and is still running."""

    def __init__(self, label: str, failure: dict[str, Any]) -> None:
        super().__init__(f"--model {label}: {failure['message']}")
        self.failure = failure
        self.add_note(failure["traceback"])


class WorkerLostError(DoctorError):
    """The worker has crashed, exited or timed out."""


class Worker:
    """The kinds of request, and their fields, are in probe/requests/."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        python = interpreter_for(spec.python)
        self._scratch = tempfile.mkdtemp(prefix="ckpt-doctor-")
        self._process = subprocess.Popen(
            [python, _MAIN, self._scratch, *(["--offline"] if spec.offline else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # So that any process that the model starts can be ended with it.
            start_new_session=True,
        )
        self._stopped = False
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, kind: str, /, **fields: object) -> Any:
        self.send(kind, **fields)
        return self.reply()

    def send(self, kind: str, /, **fields: object) -> None:
        assert self._process.stdin is not None
        request = {"kind": kind, "seconds": self._spec.timeout_seconds, "fields": fields}
        # Pickled twice: the arguments may hold objects that the worker cannot unpickle until it
        # has imported torch.
        message = encode(encode(request))
        # If the worker has died, the reply will say so.
        with suppress(OSError):
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def reply(self) -> Any:
        deadline = time.monotonic() + self._spec.timeout_seconds + _GRACE_SECONDS
        # A child of the worker may keep the pipe open, so the process itself is watched.
        while time.monotonic() < deadline and self._process.poll() is None:
            with suppress(queue.Empty):
                reply = self._replies.get(timeout=_POLL_SECONDS)
                if isinstance(reply, Exception):
                    raise reply
                if "failure" in reply:
                    raise RequestError(self._spec.label, reply["failure"])
                return reply["answer"]
        raise WorkerLostError(f"--model {self._spec.label}: {self._why_silent()}")

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream, suppress(EOFError, OSError):
            try:
                while True:
                    self._replies.put(read_message(stream))
            except pickle.UnpicklingError as error:
                self._replies.put(error)

    def _why_silent(self) -> str:
        status = self._process.poll()
        self.stop()
        stack = ""
        with suppress(OSError), open(os.path.join(self._scratch, "stack"), "rb") as file:
            stack = file.read().decode("unicode_escape", "replace")
        if stack or status is None:
            seconds = self._spec.timeout_seconds
            waited = count_text(int(seconds), "second") if seconds >= 1 else f"{seconds} seconds"
            return (
                f"the model was still running{_line_in(stack)} after {waited}. If it needs longer, "
                "raise --model-timeout."
            )
        how = (
            f"crashed ({signal.strsignal(-status)})"
            if status < 0
            else f"exited with status {status}"
        )
        return (
            f"the model's process {how}. Run the file with python to see why; if memory ran out, "
            "give a manifest instead."
        )

    def stop(self) -> None:
        """End the process and its children. The files that it wrote stay until `close`."""
        if self._stopped:
            return
        self._stopped = True
        with suppress(OSError, AttributeError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _line_in(stack: str) -> str:
    """faulthandler lists the main thread last, and each thread's innermost call first."""
    frames = _FRAME.findall(stack.rpartition("Thread 0x")[2])
    if not frames:
        return ""
    path, line = next((frame for frame in frames if is_users(frame[0])), frames[0])
    return f" at {os.path.basename(path)}:{line}"
