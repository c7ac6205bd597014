"""The state of a pickle being parsed: its stack, its memo, and a window on its bytes."""

import _compat_pickle
import re
from collections.abc import Callable
from contextlib import suppress

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import cut_short, over_limit
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.pickles.calls import check_change, hashable
from checkpoint_doctor.pickles.nodes import (
    Blob,
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    Pickle,
    Set,
)

_FIRST_WINDOW_BYTES = 1 << 13
_LARGEST_WINDOW_BYTES = 1 << 20
# No opcode with a fixed or one-byte length is longer than this.
_MARGIN_BYTES = 270
_BLOB_BYTES = 1 << 12
_LONG_TEXT_BYTES = 1 << 16
# One more argument, "latin1" or a memo entry, and then the call. Each may be remembered.
_PUT = rb"(?:q.|r....)?"
_CALL_WITH_ENCODING = re.compile(
    _PUT + rb"(?:X\x06\0\0\0latin1" + _PUT + rb"|h(.)|j(....))\x86" + _PUT + b"R", re.DOTALL
)
_LONGEST_LINE_BYTES = 1 << 26
_LONGEST_INTEGER_BYTES = 1 << 16


class Machine:
    def __init__(self, source: ByteSource, start: int, persistent: Callable[[Node], Node]) -> None:
        self.source = source
        self.persistent = persistent
        self.result = Pickle(None, protocol=1)
        self.stack: list[Node] = []
        # The stacks that a MARK set aside. No opcode can reach them until that mark is popped.
        self.marks: list[list[Node]] = []
        self.set_aside = 0
        # Picklers number from 0 without gaps, and a list of a million is far smaller than a dict.
        self.memo: list[Node] = []
        self.scattered_memo: dict[int, Node] = {}
        self.data = b""
        self.base = self.start = start
        self.position = 0
        self.window_bytes = _FIRST_WINDOW_BYTES
        self.skipped_bytes = 0

    @property
    def offset(self) -> int:
        return self.base + self.position

    def ended(self) -> Exception:
        return cut_short(
            "The pickle, which lists the tensors, breaks off after {size_bytes:,} bytes, so no "
            "tensor can be named or saved.",
            size_bytes=self.source.size_bytes,
        )

    def safe_until(self) -> int:
        """Return the position up to which the window is full and the stack within its limit."""
        room = limits.PICKLE_STACK - len(self.stack) - self.set_aside
        if room < 0:
            raise over_limit("The pickle's stack", limits.PICKLE_STACK)
        if self.position >= len(self.data) - _MARGIN_BYTES:
            self._refill()
        # No byte adds more than one entry.
        return min(len(self.data) - _MARGIN_BYTES, self.position + room + 1)

    def _refill(self) -> None:
        """Move the window. Past the end it holds zeros, which no opcode matches."""
        self.check_size(0)
        self.base, self.position = self.offset, 0
        data = self.source.read(self.base, self.window_bytes)
        self.data = data if len(data) == self.window_bytes else data + bytes(2 * _MARGIN_BYTES)
        self.window_bytes = min(4 * self.window_bytes, _LARGEST_WINDOW_BYTES)

    def check_size(self, more_bytes: int) -> None:
        if self.offset + more_bytes - self.start - self.skipped_bytes > limits.PICKLE_BYTES:
            raise over_limit("The size of the pickle in bytes", limits.PICKLE_BYTES)

    def take(self, count: int) -> bytes:
        if self.offset + count > self.source.size_bytes:
            raise self.ended()
        self.check_size(count)
        begin = self.position
        self.position += count
        if self.position <= len(self.data):
            return self.data[begin : self.position]
        return self.source.read(self.base + begin, count)

    def frame(self) -> None:
        size_bytes = self.number(8)
        if self.offset + size_bytes > self.source.size_bytes:
            raise self.ended()

    def number(self, width_bytes: int) -> int:
        return int.from_bytes(self.take(width_bytes), "little")

    def line(self) -> bytes:
        end = self.data.find(b"\n", self.position)
        length, reach = end - self.position, _FIRST_WINDOW_BYTES
        while length < 0:
            ahead = self.source.read(self.offset, reach)
            length = ahead.find(b"\n")
            if length < 0 and len(ahead) < reach:
                raise self.ended()
            if reach > _LONGEST_LINE_BYTES:
                raise ValueError("a line never ends")
            reach *= 8
        return self.take(length + 1)[:-1]

    def binary(self, width_bytes: int, mutable: bool = False) -> Node:
        count = self.number(width_bytes)
        if count < _BLOB_BYTES:
            return bytearray(self.take(count)) if mutable else self.take(count)
        if self.offset + count > self.source.size_bytes:
            raise self.ended()
        return self._skipping(count, Blob(Window(self.source, self.offset, count), mutable))

    def _latin1_follows(self, count: int) -> bool:
        found = _CALL_WITH_ENCODING.match(self.source.read(self.offset + count, 40))
        slot = found and (found[1] or found[2])
        return bool(found) and (not slot or self.recall(int.from_bytes(slot, "little")) == "latin1")

    def _skipping(self, count: int, blob: Blob) -> Blob:
        self.position += count
        self.skipped_bytes += count
        self.window_bytes = _FIRST_WINDOW_BYTES
        return blob

    def text(self, width_bytes: int) -> Node:
        """A long text that is about to be made into bytes stays in the file, as those bytes."""
        count, before = self.number(width_bytes), self.stack[-1] if self.stack else None
        is_long = _LONG_TEXT_BYTES <= count <= self.source.size_bytes - self.offset
        if (
            is_long
            and type(before) is Global
            and before.path == "_codecs.encode"
            and self._latin1_follows(count)
        ):
            from checkpoint_doctor.pickles.long_bytes import Spelt

            with suppress(UnicodeError):
                return self._skipping(count, Blob(Spelt(Window(self.source, self.offset, count))))
        return self.take(count).decode("utf-8", "surrogatepass")

    def integer(self, width_bytes: int) -> int:
        count = self.number(width_bytes)
        if count > _LONGEST_INTEGER_BYTES:
            raise over_limit("The size of a pickled integer in bytes", _LONGEST_INTEGER_BYTES)
        return int.from_bytes(self.take(count), "little", signed=True)

    def decimal(self) -> int:
        line = self.line()
        return {b"00": False, b"01": True}.get(line, int(line.rstrip(b"L")))

    def remember(self, slot: int) -> None:
        if 0 <= slot < len(self.memo):
            self.memo[slot] = self.stack[-1]
        elif slot == len(self.memo) and not self.scattered_memo:
            self.memo.append(self.stack[-1])
        else:
            self.scattered_memo[slot] = self.stack[-1]

    def recall(self, slot: int) -> Node:
        return self.memo[slot] if 0 <= slot < len(self.memo) else self.scattered_memo[slot]

    def mark(self) -> None:
        self.marks.append(self.stack)
        self.set_aside += len(self.stack) + 1
        self.stack = []

    def pop_marked(self) -> list[Node]:
        items, self.stack = self.stack, self.marks.pop()
        self.set_aside -= len(self.stack) + 1
        return items

    def push(self, node: Node) -> None:
        self.stack.append(node)

    def pop_many(self, count: int) -> list[Node]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def find(self, module: Node, name: Node) -> Global:
        if type(module) is not str or type(name) is not str:
            raise ValueError("a global's name is not text")
        renamed = _compat_pickle.NAME_MAPPING.get((module, name))
        path = ".".join(renamed or (_compat_pickle.IMPORT_MAPPING.get(module, module), name))
        node = Global(module, name, path)
        self.result.globals.setdefault(path, node)
        return node

    def find_by_lines(self) -> Global:
        return self.find(self.line().decode(), self.line().decode())

    def change(self, step: Mutation, value: Node) -> None:
        target = self.stack[-1]
        if step is Mutation.SET_ITEMS and len(value) % 2:
            raise ValueError("a key lacks its value")
        if step is Mutation.SET_ITEMS and not hashable(value[::2]):
            raise ValueError("a list, dict or set is used as a key")
        if type(target) is CallNode:
            check_change(target, step, value)
            target.add(step, value)
        elif type(target) is list and step is Mutation.APPEND:
            target.extend(value)
        elif (type(target), step) in ((Dict, Mutation.SET_ITEMS), (Set, Mutation.ADD_ITEMS)):
            target.items.extend(value)
        else:
            raise ValueError("an opcode is applied to an object that cannot take it")

    def discard(self, nodes: list[Node]) -> None:
        """Keep calls that are made for their effect, such as state setters."""
        for node in nodes:
            if type(node) is not CallNode:
                continue
            owner = self.stack[-1] if self.stack else None
            first = node.arguments[:1] if type(node.arguments) is tuple else ()
            if type(owner) is CallNode and first and first[0] is owner:
                owner.add(Mutation.EFFECT, node)
            elif not self.stands_in_for_a_memo_entry():
                self.result.effects.append(node)

    def stands_in_for_a_memo_entry(self) -> bool:
        """In a cycle, the pickler builds an object twice and swaps the copy for the first."""
        return self.source.read(self.offset, 64).lstrip(b"0")[:1] in (b"h", b"j", b"g")
