"""The engine for any torch device.

Each thread has pinned buffers and a CUDA stream of its own. It does not wait for an upload, so it
reads a block's next operand meanwhile. It does wait for the block's result, and in that time the
other threads, each on another tensor, read, transfer and compute. Device memory holds a few blocks
per thread, whatever the file.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.values.arrays import Array
from checkpoint_doctor.values.cast import LARGEST_E4M3FN
from checkpoint_doctor.values.engine import Engine, Numbers

# Each block is a round trip, so there should be few.
_CUDA_SCALE = 8


def _as_numbers(words: torch.Tensor, dtype: DType) -> torch.Tensor:
    return words.squeeze(-1).view(getattr(torch, dtype.name))


def _rounded(numbers: torch.Tensor, dtype: DType) -> torch.Tensor:
    numbers = numbers.float()
    if dtype.name == "float8_e4m3fn":
        # Older torch releases overflow to NaN; newer ones saturate.
        numbers = numbers.clamp(-LARGEST_E4M3FN, LARGEST_E4M3FN)
    return numbers.to(getattr(torch, dtype.name))


class _FullPrecision:
    """Keeps TF32, which has ten bits, out of matrix products for as long as any thread computes.

    The setting is the whole process's, so a program that calls us gets its own back.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._earlier = "highest"
        self._by_backend: list[tuple[Any, str]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                # torch 2.9 added a setting for each backend, and raises if they disagree with this.
                self._earlier = "highest"
                with suppress(RuntimeError):
                    self._earlier = torch.get_float32_matmul_precision()
                backends = torch.backends.cuda, torch.backends.mkldnn
                matmuls = (getattr(backend, "matmul", None) for backend in backends)
                self._by_backend = [(m, m.fp32_precision) for m in matmuls if m and _HAS_BACKENDS]
                torch.set_float32_matmul_precision("highest")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                torch.set_float32_matmul_precision(self._earlier)
                for matmul, precision in self._by_backend:
                    matmul.fp32_precision = precision


_HAS_BACKENDS = hasattr(torch.backends, "fp32_precision")
_FULL_PRECISION = _FullPrecision()


class TorchEngine(Engine):
    def __init__(self, device: str, jobs: int | None = None) -> None:
        super().__init__(jobs)
        self._streams = threading.local()
        try:
            self._device = torch.device(device)
            torch.ones(1, device=self._device).cpu()
        # torch raises many types here, AssertionError among them.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
            raise DoctorError(
                f"--device {device} is not available: {cause}. Nothing was written. Use --device "
                "cpu, or a torch build for that device."
            ) from error
        self._cuda = self._device.type == "cuda"
        self.scale = _CUDA_SCALE if self._cuda else 1

    def allocate(self, size_bytes: int) -> Array:
        with self.on_device():
            return torch.empty(size_bytes, dtype=torch.uint8, pin_memory=self._cuda).numpy()

    def transfer(
        self, target: Array, source: Array, source_type: DType, target_type: DType
    ) -> None:
        with self.on_device():
            values = self._upload(source)
            if source_type is not target_type:
                values = _rounded(_as_numbers(values, source_type), target_type)
            self._download(target, values)

    def load(self, bits: Array, source_type: DType, target_type: DType) -> Numbers:
        with self.on_device():
            numbers = _as_numbers(self._upload(bits.reshape(-1)), source_type)
            return numbers.to(getattr(torch, target_type.name)).reshape(bits.shape)

    def store(self, target: Array, numbers: Numbers, target_type: DType) -> None:
        with self.on_device():
            same = numbers.dtype is getattr(torch, target_type.name)
            self._download(target, numbers if same else _rounded(numbers, target_type))

    def _download(self, target: Array, values: torch.Tensor) -> None:
        dense = values.new_empty(values.shape).copy_(values).view(-1).view(torch.uint8)
        direct = target.flags.c_contiguous
        landing = target if direct else self.buffer("download", target.nbytes)
        torch.from_numpy(landing.reshape(-1).view(np.uint8)).copy_(dense)
        if not direct:
            target[...] = landing.view(target.dtype).reshape(target.shape)

    def _upload(self, array: Array) -> torch.Tensor:
        """Send the bytes under a strided array in one piece; a last axis counts integer words."""
        word_bytes = min(array.itemsize, 8)
        words = array.itemsize // word_bytes
        stride = tuple(step // array.itemsize for step in array.strides)
        run = np.lib.stride_tricks.as_strided(
            array, (layout.span(array.shape, stride),), (array.itemsize,)
        )
        flat = torch.from_numpy(run.view(f"<i{word_bytes}"))
        # Only a copy from pinned memory runs in the background. What is pinned already stays put.
        flat = (flat.pin_memory() if self._cuda else flat).to(self._device, non_blocking=self._cuda)
        return flat.as_strided((*array.shape, words), (*(step * words for step in stride), 1))

    @contextmanager
    def on_device(self) -> Iterator[None]:
        try:
            if not self._cuda:
                with _FULL_PRECISION:
                    yield
                return
            if not hasattr(self._streams, "stream"):
                self._streams.stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
            # Leaving a stream restores the current device's, which would make a context on GPU 0.
            with (
                _FULL_PRECISION,
                torch.cuda.device(self._device),
                torch.cuda.stream(self._streams.stream),
            ):
                yield
        # An older torch lacks some dtypes, and has no attribute for them.
        except (RuntimeError, TypeError, AttributeError) as error:
            raise DoctorError(
                f"Work on {self._device} failed: {error}. Nothing was written. Use --device cpu."
            ) from error
