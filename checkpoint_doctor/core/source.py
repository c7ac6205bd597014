"""Random access to bytes, wherever they live."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import eq

from checkpoint_doctor.core.limits import MIB

_RESERVED_TAIL_BYTES = 256


class ByteSource(ABC):
    """Bytes of a known length that several threads may read at once."""

    __slots__ = ()
    size_bytes: int

    @abstractmethod
    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill the whole buffer, or raise."""

    def read(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes: fewer only where the source ends."""
        buffer = bytearray(max(0, min(count, self.size_bytes - offset)))
        if buffer:
            self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    def read_all(self) -> bytes:
        return self.read(0, self.size_bytes)

    def blocks(self, size_bytes: int = MIB) -> Iterator[bytes]:
        """Yield all the bytes, so many at a time."""
        return (self.read(start, size_bytes) for start in range(0, self.size_bytes, size_bytes))

    def base(self) -> tuple["ByteSource", int]:
        """Return the source that this one is a window on, and where the window starts."""
        return self, 0

    @property
    def sequential(self) -> bool:
        """Whether reading out of order is costly, as in compressed data."""
        return False

    @property
    def block_bytes(self) -> int:
        """The best size for one read. The default fits a core's own cache."""
        return 1 << 19


def same_bytes(first: ByteSource, second: ByteSource) -> bool:
    return first.size_bytes == second.size_bytes and all(map(eq, first.blocks(), second.blocks()))


def filled_bytes(source: ByteSource) -> int:
    """Return the size without a long tail of zeros, which a download may have reserved."""
    end = source.size_bytes
    if any(source.read(max(0, end - _RESERVED_TAIL_BYTES), _RESERVED_TAIL_BYTES)):
        return end
    while end:
        start = max(0, end - MIB)
        if filled := len(source.read(start, end - start).rstrip(b"\0")):
            return start + filled
        end = start
    return 0


class MemoryBytes(ByteSource):
    __slots__ = ("_data", "size_bytes")

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size_bytes = len(data)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = memoryview(self._data)[offset : offset + len(buffer)]


class Joined(ByteSource):
    """Several sources, one after another."""

    __slots__ = ("_parts", "_starts", "size_bytes")

    def __init__(self, parts: Sequence[ByteSource]) -> None:
        self._parts = parts
        self._starts = list(accumulate((part.size_bytes for part in parts), initial=0))
        self.size_bytes = self._starts[-1]

    def read_into(self, offset: int, buffer: memoryview) -> None:
        number = bisect_right(self._starts, offset) - 1
        while len(buffer):
            count = min(len(buffer), self._starts[number + 1] - offset)
            self._parts[number].read_into(offset - self._starts[number], buffer[:count])
            number, offset, buffer = number + 1, offset + count, buffer[count:]


class Window(ByteSource):
    """A stretch of another source, cut short where that one ends."""

    __slots__ = ("_parent", "_start", "size_bytes")

    def __init__(self, parent: ByteSource, start: int, size_bytes: int) -> None:
        self._parent = parent
        self._start = start
        self.size_bytes = max(0, min(size_bytes, parent.size_bytes - start))

    def read_into(self, offset: int, buffer: memoryview) -> None:
        self._parent.read_into(self._start + offset, buffer)

    def base(self) -> tuple[ByteSource, int]:
        source, start = self._parent.base()
        return source, start + self._start

    @property
    def sequential(self) -> bool:
        return self._parent.sequential

    @property
    def block_bytes(self) -> int:
        return self._parent.block_bytes
