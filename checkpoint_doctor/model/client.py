"""A model that lives in a worker process, where its prints, imports and crashes stay."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Storage, View, whole_view
from checkpoint_doctor.core.model import ModelIndex, Offer, Trial
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.model.protocol import Build, Export, Exported, Failure, Placement
from checkpoint_doctor.model.spec import ModelSpec

# -P keeps the working folder off the path until torch is in, so that no file there shadows it.
_START = (
    "import sys; sys.path.append(sys.argv[1]); from checkpoint_doctor.model.worker import serve; "
    "serve()"
)
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_REMEMBERED_TRIALS = 4


class _BuildError(DoctorError):
    def __init__(self, label: str, failure: Failure) -> None:
        super().__init__(f"--model {label}: {failure.message}")
        self.failure = failure
        self.add_note(failure.traceback)


class _Worker:
    def __init__(self, spec: ModelSpec, placement: Placement) -> None:
        self._label = spec.label
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, _PACKAGE_PARENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.send(Build(spec, placement))

    def send(self, request: object) -> None:
        assert self._process.stdin is not None
        # If the worker has died, the reply will say so.
        with suppress(OSError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def reply(self) -> Any:
        assert self._process.stdout is not None
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            how = (
                f"crashed ({signal.strsignal(-status)})"
                if status < 0
                else f"exited with status {status}"
            )
            raise DoctorError(
                f"--model {self._label}: the model's process {how}. Run the file with python to "
                "see why; if memory ran out, give a manifest instead."
            ) from None
        if isinstance(reply, Failure):
            raise _BuildError(self._label, reply)
        return reply

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.__exit__(None, None, None)


class WorkerModel:
    """Starts building at once, so that torch is imported while the checkpoint is read."""

    has_values = True

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._cleanup = ExitStack()
        self._worker = self._start(Placement.META)
        self._lock = threading.RLock()
        self._trials: list[tuple[Offer, Trial | str]] = []
        self._fresh: dict[tuple[str, ...], dict[str, View]] = {}

    def _start(self, placement: Placement) -> _Worker:
        worker = _Worker(self._spec, placement)
        self._cleanup.callback(worker.close)
        return worker

    @cached_property
    def index(self) -> ModelIndex:
        try:
            index: ModelIndex = self._worker.reply()
        except _BuildError as error:
            if not error.failure.worth_retrying:
                raise
            # A new process, since the failed import may have left meta tensors in modules.
            self._worker = self._start(Placement.CPU)
            rebuilt: ModelIndex = self._worker.reply()
            note = "The model cannot be built on the meta device, so it was built on the CPU."
            return replace(rebuilt, notes=(*rebuilt.notes, note))
        return index

    def trial(self, offer: Offer) -> Trial | str:
        with self._lock:
            _ = self.index
            known = next((trial for earlier, trial in self._trials if earlier == offer), None)
            if known is None:
                self._worker.send(offer)
                known = self._worker.reply()
                self._trials = [(offer, known), *self._trials[: _REMEMBERED_TRIALS - 1]]
            return known

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        wanted = tuple(names)
        with self._lock:
            if wanted not in self._fresh:
                only_buffers = self.index.non_persistent.issuperset(wanted)
                try:
                    self._fresh[wanted] = self._export(
                        wanted, Placement.BUFFERS if only_buffers else Placement.CPU
                    )
                except _BuildError:
                    if not only_buffers:
                        raise
                    self._fresh[wanted] = self._export(wanted, Placement.CPU)
            return self._fresh[wanted]

    def _export(self, names: tuple[str, ...], placement: Placement) -> dict[str, View]:
        path = os.path.join(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "values")
        worker = self._start(placement)
        worker.reply()
        worker.send(Export(names, path))
        entries: dict[str, Exported] = worker.reply()
        worker.close()
        file = self._cleanup.enter_context(LocalPlace(path)).open()
        views = {}
        for offset, shape, dtype in set(entries.values()):
            size_bytes = prod(shape) * dtype.size_bytes
            storage = Storage("fresh", size_bytes, dtype, Window(file, offset, size_bytes))
            views[offset, shape, dtype] = whole_view(storage, shape, dtype)
        return {name: views[entry] for name, entry in entries.items()}

    def close(self) -> None:
        self._cleanup.close()
