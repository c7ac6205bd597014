"""A model that lives in a worker process, where its prints, imports and crashes stay."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from math import prod
from typing import Any

from checkpoint_doctor.core.index import Storage, View, whole_view
from checkpoint_doctor.core.model import ModelIndex, Offer, Trial
from checkpoint_doctor.core.source import Window
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.model.replies import dtype_from, index_from, trial_from
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import RequestError, Worker

_REMEMBERED_TRIALS = 4
_ON_THE_CPU = "The model cannot be built on the meta device, so it was built on the CPU."


class WorkerModel:
    """Starts building at once, so that torch is imported while the checkpoint is read."""

    has_values = True

    def __init__(self, spec: ModelSpec) -> None:
        # `named` stays what `--model` says; `spec` follows each rebuild.
        self.named = self.spec = spec
        self._candidates: list[str] = []
        # The results of searches for arguments, by what was asked.
        self.searches: dict[Hashable, object] = {}
        self._signatures: dict[str, dict[str, Any]] = {}
        self._cleanup = ExitStack()
        self._placement = "meta"
        # By `ModelSpec.offline`. Guesses need a process that has never had a connection.
        self._workers = {spec.offline: self.start(spec, self._placement)}
        self._lock = threading.RLock()
        # None while the worker's answer to `build` is awaited.
        self._built: ModelIndex | RequestError | None = None
        self._trials: list[tuple[Offer, Trial | str]] = []
        self._fresh: dict[tuple[str, ...], dict[str, View]] = {}

    def start(self, spec: ModelSpec, placement: str) -> Worker:
        """Start another worker on this model. Its first reply describes what it built."""
        worker = Worker(spec)
        self._cleanup.callback(worker.close)
        worker.send("build", spec=spec.as_request(), placement=placement)
        return worker

    @property
    def _worker(self) -> Worker:
        return self._workers[self.spec.offline]

    @property
    def index(self) -> ModelIndex:
        if isinstance(built := self._await_build(), RequestError):
            raise built
        return built

    @property
    def failure(self) -> RequestError | None:
        return built if isinstance(built := self._await_build(), RequestError) else None

    @property
    def candidates(self) -> list[str]:
        """Where `--model` names no attribute: those that may be the model."""
        self._await_build()
        return self._candidates

    def _await_build(self) -> ModelIndex | RequestError:
        with self._lock:
            while self._built is None:
                try:
                    index = index_from(self._worker.reply(), self.spec.label)
                    notes = (_ON_THE_CPU,) if self._placement == "cpu" else ()
                    self._built = replace(index, notes=(*index.notes, *notes))
                except RequestError as error:
                    if self._placement == "cpu" or not error.failure["worth_retrying"]:
                        self._built = error
                        self._candidates = self._candidates or error.failure["candidates"]
                    else:
                        # A new process, since the failed import may have left meta tensors about.
                        self._worker.stop()
                        self._placement = "cpu"
                        self._workers[self.spec.offline] = self.start(self.spec, self._placement)
            return self._built

    def rebuild(self, spec: ModelSpec) -> None:
        """Build the same source again, with other arguments or another of its attributes."""
        with self._lock:
            if self.failure is not None:
                # It failed on the CPU too, so the meta device was not the cause.
                self._placement = "meta"
            self.spec, self._built, self._trials, self._fresh = spec, None, [], {}
            if spec.offline in self._workers:
                self._worker.send("build", spec=spec.as_request(), placement=self._placement)
            else:
                self._workers[spec.offline] = self.start(spec, self._placement)

    def restart(self, spec: ModelSpec) -> None:
        """Replace a worker that has died."""
        with self._lock:
            for worker in self._workers.values():
                worker.stop()
            self.spec, self._built = spec, None
            self._trials, self._fresh = [], {}
            self._workers = {spec.offline: self.start(spec, self._placement)}

    @contextmanager
    def rebuilt(self, spec: ModelSpec) -> Iterator[None]:
        """Build `spec` for the length of a `with` block, and then the present model again."""
        before, trials, fresh = self.spec, self._trials, self._fresh
        self.rebuild(spec)
        yield
        self.rebuild(before)
        self._trials, self._fresh = trials, fresh

    def signature(self, spec: ModelSpec) -> dict[str, Any]:
        """Return the arguments that the constructor takes. Asking may cost a build."""
        key = repr(spec.as_request())
        if key not in self._signatures:
            self._signatures[key] = self._ask_about(spec, "signature")
        return self._signatures[key]

    def outline(self, spec: ModelSpec, **fields: object) -> Any:
        """Build `spec` once, return its keys and shapes, and keep nothing."""
        return self._ask_about(spec, "outline", **fields)

    def _ask_about(self, spec: ModelSpec, kind: str, **fields: object) -> Any:
        """Guessed arguments go only to the worker that has no network."""
        with self._lock:
            self._await_build()
            if spec.offline and True not in self._workers:
                self._workers[True] = self.start(replace(self.spec, offline=True), self._placement)
                # This build imports the model's code before the search's time starts to count.
                with suppress(RequestError):
                    self._workers[True].reply()
            worker = self._workers[True] if spec.offline else self._worker
            return worker.ask(kind, spec=spec.as_request(), **fields)

    def trial(self, offer: Offer) -> Trial | str:
        with self._lock:
            known = next((trial for earlier, trial in self._trials if earlier == offer), None)
            if known is None:
                if self.failure is not None:
                    raise self.failure
                known = trial_from(self._worker.ask("trial", offer=offer._asdict()))
                self._trials = [(offer, known), *self._trials[: _REMEMBERED_TRIALS - 1]]
            return known

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        """Return the values that these tensors have in a newly built model."""
        wanted = tuple(names)
        with self._lock:
            if wanted not in self._fresh:
                only_buffers = self.index.non_persistent.issuperset(wanted)
                try:
                    self._fresh[wanted] = self._export(wanted, "buffers" if only_buffers else "cpu")
                except RequestError:
                    if not only_buffers:
                        raise
                    self._fresh[wanted] = self._export(wanted, "cpu")
            return self._fresh[wanted]

    def _export(self, names: tuple[str, ...], placement: str) -> dict[str, View]:
        worker = self.start(self.spec, placement)
        worker.reply()
        exported = worker.ask("export", names=names)
        worker.stop()
        file = self._cleanup.enter_context(LocalPlace(exported["path"])).open()
        views = {}
        for entry in set(exported["entries"].values()):
            offset, shape, dtype = entry[0], entry[1], dtype_from(entry[2])
            size_bytes = prod(shape) * dtype.size_bytes
            storage = Storage("fresh", size_bytes, dtype, Window(file, offset, size_bytes))
            views[entry] = whole_view(storage, shape, dtype)
        return {name: views[entry] for name, entry in exported["entries"].items()}

    def close(self) -> None:
        self._cleanup.close()
