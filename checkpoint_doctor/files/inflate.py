"""Compressed data as a source."""

import threading
from collections.abc import Iterator

from zlib_ng import zlib_ng

from checkpoint_doctor.core.defects import malformed
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.spill import spill

_BLOCK_BYTES = 1 << 18
_INFLATE_ERROR: type[Exception] = zlib_ng.error  # type: ignore[assignment]
# Scanning and copying each start from the top. More restarts than this mean random access.
_RESTARTS_BEFORE_SPILLING = 6


class Inflated(ByteSource):
    """A deflated zip record. Streams while reads go forward, and spills to disk otherwise."""

    def __init__(self, compressed: ByteSource, size_bytes: int, name: str) -> None:
        self.size_bytes = size_bytes
        self._compressed = compressed
        self._name = name
        self._lock = threading.Lock()
        self._restarts = 0
        self._spilled: ByteSource | None = None
        self._stream: Iterator[bytes] = iter(())
        self._block = b""
        self._block_start = size_bytes

    @property
    def sequential(self) -> bool:
        return True

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with self._lock:
            if self._spilled is None and offset < self._block_start:
                self._restarts += 1
                if self._restarts > _RESTARTS_BEFORE_SPILLING and self.size_bytes > _BLOCK_BYTES:
                    self._spilled = spill(self._blocks())
                self._stream, self._block, self._block_start = self._blocks(), b"", 0
            if self._spilled is not None:
                self._spilled.read_into(offset, buffer)
                return
            try:
                self._read_forward(offset, buffer)
            except BaseException:
                self._release()
                raise
            if offset + len(buffer) == self.size_bytes:
                self._release()

    def _release(self) -> None:
        """Let go of the decompressor, of which an archive could have thousands."""
        self._stream, self._block, self._block_start = iter(()), b"", self.size_bytes

    def _read_forward(self, offset: int, buffer: memoryview) -> None:
        done = 0
        while done < len(buffer):
            begin = offset + done - self._block_start
            if begin >= len(self._block):
                self._block_start += len(self._block)
                self._block = next(self._stream)
                continue
            part = memoryview(self._block)[begin : begin + len(buffer) - done]
            buffer[done : done + len(part)] = part
            done += len(part)

    def _blocks(self) -> Iterator[bytes]:
        inflater = zlib_ng.decompressobj(wbits=-15)
        position, remaining = 0, self.size_bytes
        while remaining:
            data = inflater.unconsumed_tail
            if not data:
                data = self._compressed.read(position, _BLOCK_BYTES)
                position += len(data)
            try:
                block = inflater.decompress(data, min(remaining, _BLOCK_BYTES))
            except _INFLATE_ERROR as error:
                template = "Record {record} cannot be decompressed: {error}."
                raise malformed(template, record=self._name, error=str(error)) from error
            if not block and (inflater.eof or not data):
                raise malformed("Record {record} is shorter than it states.", record=self._name)
            remaining -= len(block)
            yield block
