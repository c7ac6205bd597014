"""Long runs of bytes in a pickle, such as a NumPy array's, which are never held in memory whole.

Protocol 2 has no bytes. It spells each as one character, and stores that text as UTF-8.
"""

from bisect import bisect_right
from collections.abc import Callable

from checkpoint_doctor.core.source import ByteSource, same_bytes

PIECE_BYTES = 1 << 18


class Recoded(ByteSource):
    """Another source, converted piece by piece whenever it is read."""

    def __init__(
        self, original: ByteSource, convert: Callable[[bytes], bytes], *, is_utf8: bool
    ) -> None:
        self.original, self._convert = original, convert
        # Where each piece starts, in the original and here.
        self._cuts, self._starts = [0], [0]
        while (cut := self._cuts[-1]) < original.size_bytes:
            piece = original.read(cut, PIECE_BYTES)
            if is_utf8 and piece[-1] >= 0xC0:
                piece += original.read(cut + len(piece), 1)
            self._cuts.append(cut + len(piece))
            self._starts.append(self._starts[-1] + len(convert(piece)))
        self.size_bytes = self._starts[-1]

    def read_into(self, offset: int, buffer: memoryview) -> None:
        number, done = bisect_right(self._starts, offset) - 1, 0
        while done < len(buffer):
            cut, end = self._cuts[number : number + 2]
            piece = memoryview(self._convert(self.original.read(cut, end - cut)))
            part = piece[offset + done - self._starts[number] :][: len(buffer) - done]
            buffer[done : done + len(part)] = part
            number, done = number + 1, done + len(part)


class Spelt(Recoded):
    """The bytes that a text spells. UnicodeError means that it spells none."""

    def __init__(self, text: ByteSource) -> None:
        super().__init__(text, lambda piece: piece.decode().encode("latin1"), is_utf8=True)


def spelling_of(data: ByteSource) -> ByteSource:
    if isinstance(data, Spelt):
        return data.original
    return Recoded(data, lambda piece: piece.decode("latin1").encode(), is_utf8=False)


def same_content(first: ByteSource, second: ByteSource) -> bool:
    """Compare two runs of bytes, without decoding them where both are spelt as text."""
    if isinstance(first, Spelt) and isinstance(second, Spelt):
        first, second = first.original, second.original
    return same_bytes(first, second)
