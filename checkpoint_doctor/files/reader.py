"""Reads a source from front to back."""

import io
import struct
from typing import Any

from checkpoint_doctor.core.defects import cut_short
from checkpoint_doctor.core.source import ByteSource

_READ_AHEAD_BYTES = 1 << 16


class Cursor:
    """For headers made of many small fields. Running out of bytes means a truncated file."""

    def __init__(self, source: ByteSource, position: int = 0) -> None:
        self.source = source
        self.position = position
        self._start = 0
        self._window = b""

    @property
    def remaining(self) -> int:
        return self.source.size_bytes - self.position

    def take(self, count: int) -> bytes:
        if count > self.remaining:
            raise cut_short(
                "The file ends inside a header: at least {missing_bytes:,} bytes are missing.",
                missing_bytes=count - self.remaining,
            )
        begin = self.position - self._start
        if begin < 0 or begin + count > len(self._window):
            self._start, begin = self.position, 0
            self._window = self.source.read(self.position, max(count, _READ_AHEAD_BYTES))
        self.position += count
        return self._window[begin : begin + count]

    def unpack(self, fields: str) -> tuple[Any, ...]:
        return struct.unpack(fields, self.take(struct.calcsize(fields)))


class SourceStream(io.RawIOBase):
    """A source as a file object, for the standard library's archive readers."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size_bytes)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
