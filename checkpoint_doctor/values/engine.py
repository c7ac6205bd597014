"""Where tensor work runs."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.values.arrays import Array

# An engine's own array of floats, on its device: NumPy's or torch's. Operations use only what the
# two have in common.
Numbers = Any

# Each thread holds some 30 MiB of buffers, and a few threads are enough for any disk.
_MOST_DEFAULT_JOBS = 4
# Below this, Python's share of the work is so large that threads only wait for each other.
_SMALLEST_THREADED_AVERAGE_BYTES = 1 << 16


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_JOBS)


class Engine(ABC):
    """The few kernels that touch every element. Several threads may use one engine."""

    # How many times larger its blocks are than those that suit a CPU's caches.
    scale = 1

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or default_jobs()
        self._local = threading.local()

    def threads_for(self, size_bytes: int, pieces: int) -> int:
        return self.jobs if size_bytes >= pieces * _SMALLEST_THREADED_AVERAGE_BYTES else 1

    def buffer(self, purpose: str, size_bytes: int) -> Array:
        """Return this thread's reusable bytes for a purpose."""
        buffers: dict[str, Array] = self._local.__dict__
        held = buffers.get(purpose)
        if held is None or len(held) < size_bytes:
            held = buffers[purpose] = self.allocate(1 << max(size_bytes - 1, 1).bit_length())
        return held[:size_bytes]

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Wrap all arithmetic on this engine's numbers in this."""
        yield

    @abstractmethod
    def allocate(self, size_bytes: int) -> Array: ...

    @abstractmethod
    def transfer(
        self, target: Array, source: Array, source_type: DType, target_type: DType
    ) -> None:
        """Copy strided bits into an array of the same shape, casting if the types differ."""

    @abstractmethod
    def load(self, bits: Array, source_type: DType, target_type: DType) -> Numbers:
        """Turn contiguous bits into numbers of float32 or float64."""

    @abstractmethod
    def store(self, target: Array, numbers: Numbers, target_type: DType) -> None:
        """Round numbers into an array of bits of the same shape."""
