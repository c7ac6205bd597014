"""A pickle machine that builds a graph instead of objects.

Python's own unpickler cannot do this job, even with stand-in classes: a nine-byte memo index
makes it allocate gigabytes, and hashing a deeply nested key crashes it.
"""

import _compat_pickle
import codecs
import struct
from collections.abc import Callable

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import cut_short, malformed, over_limit
from checkpoint_doctor.core.source import ByteSource, Window
from checkpoint_doctor.pickles.nodes import (
    Blob,
    Call,
    Dict,
    Global,
    Node,
    OldString,
    Persistent,
    Pickle,
    Set,
    Step,
    Style,
)

_FIRST_WINDOW_BYTES = 1 << 13
_LARGEST_WINDOW_BYTES = 1 << 20
# No opcode with a fixed or one-byte length is longer than this.
_MARGIN_BYTES = 270
_BLOB_BYTES = 1 << 12
_LONGEST_LINE_BYTES = 1 << 26
_LONGEST_INTEGER_BYTES = 1 << 16

_U32 = struct.Struct("<I").unpack_from
_I32 = struct.Struct("<i").unpack_from
_F64 = struct.Struct(">d").unpack_from


def parse(
    source: ByteSource,
    start: int = 0,
    persistent: Callable[[Node], Node] = Persistent,
    call: Callable[[Node, Node], Node] = Call,
) -> Pickle:
    """Parse the pickle that begins at `start`. Raises DamageError if there is none.

    `persistent` makes the node for a persistent id, and `call` the one for a function call.
    """
    machine = _Machine(source, start, persistent)
    try:
        return machine.run(call)
    except (IndexError, KeyError, ValueError, TypeError, struct.error) as error:
        if machine.offset > source.size_bytes:
            raise machine.ended() from error
        cause = error if type(error) is ValueError else "an opcode lacks its operands"
        raise malformed(f"The pickle is invalid near byte {machine.offset:,}: {cause}.") from error


class _Machine:
    def __init__(self, source: ByteSource, start: int, persistent: Callable[[Node], Node]) -> None:
        self.source = source
        self.persistent = persistent
        self.result = Pickle(None, protocol=1)
        self.stack: list[Node] = []
        self.marks: list[int] = []
        self.memo: dict[int, Node] = {}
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
            f"The pickle, which lists the tensors, breaks off after {self.source.size_bytes:,} "
            "bytes, so no tensor can be named or saved."
        )

    def run(self, call: Callable[[Node, Node], Node]) -> Pickle:  # noqa: C901
        """One flat loop over local variables, commonest opcodes first: this is the hot path."""
        stack, marks, memo, persistent = self.stack, self.marks, self.memo, self.persistent
        push, pop = stack.append, stack.pop
        data, at, refill_at = b"", 0, 0
        try:
            for _ in range(limits.PICKLE_OPCODES):
                if at >= refill_at:
                    self.position = at
                    data, at = self.refill(), 0
                    refill_at = len(data) - _MARGIN_BYTES
                code = data[at]
                at += 1
                # Most values are memoized at once, so that shares a turn with the next opcode.
                if code == 0x72:  # LONG_BINPUT
                    memo[_U32(data, at)[0]] = stack[-1]
                    code = data[at + 4]
                    at += 5
                if code == 0x68:  # BINGET
                    at += 1
                    push(memo[data[at - 1]])
                elif code == 0x4B:  # BININT1
                    push(data[at])
                    at += 1
                elif code == 0x28:  # MARK
                    marks.append(len(stack))
                elif code == 0x74:  # TUPLE
                    mark = marks.pop()
                    items = tuple(stack[mark:])
                    del stack[mark:]
                    push(items)
                elif code == 0x58 and (size := _U32(data, at)[0]) < 250:  # BINUNICODE
                    at += 4 + size
                    push(data[at - size : at].decode("utf-8", "surrogatepass"))
                elif code == 0x52:  # REDUCE
                    arguments = pop()
                    stack[-1] = call(stack[-1], arguments)
                elif code == 0x86:  # TUPLE2
                    second = pop()
                    stack[-1] = (stack[-1], second)
                elif code == 0x85:  # TUPLE1
                    stack[-1] = (stack[-1],)
                elif code == 0x51:  # BINPERSID
                    stack[-1] = persistent(stack[-1])
                elif code == 0x89:  # NEWFALSE
                    push(False)
                elif code == 0x29:  # EMPTY_TUPLE
                    push(())
                elif code == 0x71:  # BINPUT
                    at += 1
                    memo[data[at - 1]] = stack[-1]
                elif code == 0x6A:  # LONG_BINGET
                    at += 4
                    push(memo[_U32(data, at - 4)[0]])
                elif code == 0x4D:  # BININT2
                    at += 2
                    push(data[at - 2] | data[at - 1] << 8)
                elif code == 0x4A:  # BININT
                    at += 4
                    push(_I32(data, at - 4)[0])
                elif code == 0x47:  # BINFLOAT
                    at += 8
                    push(_F64(data, at - 8)[0])
                elif code == 0x72:  # LONG_BINPUT again
                    at -= 1
                elif code == 0x2E:  # STOP
                    break
                else:
                    self.position = at
                    try:
                        self.rare(code)
                    finally:
                        at = self.position
            else:
                raise over_limit("The number of opcodes in the pickle", limits.PICKLE_OPCODES)
        finally:
            self.position = at
        if self.offset > self.source.size_bytes:
            raise self.ended()
        self.result.root, self.result.end = pop(), self.offset
        self.result.effects.extend(node for node in stack if type(node) is Call)
        return self.result

    def refill(self) -> bytes:
        """Move the window. Past the end it holds zeros, which are no opcode."""
        if len(self.stack) + len(self.marks) > limits.PICKLE_STACK:
            raise over_limit("The pickle's stack", limits.PICKLE_STACK)
        self.check_size(0)
        self.base, self.position = self.offset, 0
        data = self.source.read(self.base, self.window_bytes)
        self.data = data if len(data) == self.window_bytes else data + bytes(2 * _MARGIN_BYTES)
        self.window_bytes = min(4 * self.window_bytes, _LARGEST_WINDOW_BYTES)
        return self.data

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
        blob = Blob(Window(self.source, self.offset, count), mutable)
        self.position += count
        self.skipped_bytes += count
        self.window_bytes = _FIRST_WINDOW_BYTES
        return blob

    def text(self, width_bytes: int) -> str:
        return self.take(self.number(width_bytes)).decode("utf-8", "surrogatepass")

    def integer(self, width_bytes: int) -> int:
        count = self.number(width_bytes)
        if count > _LONGEST_INTEGER_BYTES:
            raise over_limit("The size of a pickled integer in bytes", _LONGEST_INTEGER_BYTES)
        return int.from_bytes(self.take(count), "little", signed=True)

    def decimal(self) -> int:
        line = self.line()
        return {b"00": False, b"01": True}.get(line, int(line.rstrip(b"L")))

    def pop_marked(self) -> list[Node]:
        mark = self.marks.pop()
        items = self.stack[mark:]
        del self.stack[mark:]
        return items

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

    def change(self, step: Step, value: Node) -> None:
        target = self.stack[-1]
        if step is Step.SET_ITEMS and len(value) % 2:
            raise ValueError("a key lacks its value")
        if type(target) is Call:
            target.add(step, value)
        elif type(target) is list and step is Step.APPEND:
            target.extend(value)
        elif (type(target), step) in ((Dict, Step.SET_ITEMS), (Set, Step.ADD_ITEMS)):
            target.items.extend(value)
        else:
            raise ValueError("an opcode is applied to an object that cannot take it")

    def discard(self, nodes: list[Node]) -> None:
        """Keep calls that are made for their effect, such as state setters."""
        for node in nodes:
            if type(node) is not Call:
                continue
            owner = self.stack[-1] if self.stack else None
            first = node.arguments[:1] if type(node.arguments) is tuple else ()
            if type(owner) is Call and first and first[0] is owner:
                owner.add(Step.EFFECT, node)
            elif not self.stands_in_for_a_memo_entry():
                self.result.effects.append(node)

    def stands_in_for_a_memo_entry(self) -> bool:
        """In a cycle, the pickler builds an object twice and swaps the copy for the first."""
        return self.source.read(self.offset, 64).lstrip(b"0")[:1] in (b"h", b"j", b"g")

    def rare(self, code: int) -> None:
        if code not in _RARE:
            raise ValueError(f"{bytes([code])!r} is no opcode")
        name, usual, action = _RARE[code]
        if not usual:
            self.result.unusual_opcodes.add(name)
        action(self)


_Action = Callable[[_Machine], object]


def _pushes(make: _Action) -> _Action:
    return lambda m: m.stack.append(make(m))


def _protocol(m: _Machine) -> None:
    m.result.protocol = m.number(1)
    if m.result.protocol > 5:
        raise ValueError(f"pickle protocol {m.result.protocol} does not exist")


def _pop(m: _Machine) -> None:
    if m.marks and m.marks[-1] == len(m.stack):
        m.marks.pop()
    else:
        m.discard([m.stack.pop()])


def _new_with_keywords(m: _Machine) -> Call:
    function, arguments, keywords = m.pop_many(3)
    return Call(function, arguments, Style.NEW_WITH_KEYWORDS, keywords)


def _new(m: _Machine) -> Call:
    function, arguments = m.pop_many(2)
    return Call(function, arguments, Style.NEW)


def _instance(items: list[Node]) -> Call:
    return Call(items[0], tuple(items[1:]), Style.INSTANCE)


def _dict(m: _Machine) -> None:
    items = m.pop_marked()
    m.stack.append(Dict())
    m.change(Step.SET_ITEMS, items)


def _quoted_string(m: _Machine) -> OldString:
    return OldString(codecs.escape_decode(m.line()[1:-1])[0])


def _needs_outside_help(_: _Machine) -> None:
    raise ValueError("it needs an extension code or a buffer from outside the file")


# code: (name, whether it is usual in protocol 2, what it does)
_RARE: dict[int, tuple[str, bool, _Action]] = {
    0x80: ("PROTO", True, _protocol),
    0x58: ("BINUNICODE", True, _pushes(lambda m: m.text(4))),
    0x4E: ("NONE", True, _pushes(lambda _: None)),
    0x88: ("NEWTRUE", True, _pushes(lambda _: True)),
    0x5D: ("EMPTY_LIST", True, _pushes(lambda _: [])),
    0x7D: ("EMPTY_DICT", True, _pushes(lambda _: Dict())),
    0x8F: ("EMPTY_SET", True, _pushes(lambda _: Set())),
    0x87: ("TUPLE3", True, _pushes(lambda m: tuple(m.pop_many(3)))),
    0x8A: ("LONG1", True, _pushes(lambda m: m.integer(1))),
    0x55: ("SHORT_BINSTRING", True, _pushes(lambda m: OldString(m.take(m.number(1))))),
    0x63: ("GLOBAL", True, _pushes(_Machine.find_by_lines)),
    0x81: ("NEWOBJ", True, _pushes(_new)),
    0x62: ("BUILD", True, lambda m: m.change(Step.BUILD, m.stack.pop())),
    0x61: ("APPEND", True, lambda m: m.change(Step.APPEND, m.pop_many(1))),
    0x65: ("APPENDS", True, lambda m: m.change(Step.APPEND, m.pop_marked())),
    0x73: ("SETITEM", True, lambda m: m.change(Step.SET_ITEMS, m.pop_many(2))),
    0x75: ("SETITEMS", True, lambda m: m.change(Step.SET_ITEMS, m.pop_marked())),
    0x90: ("ADDITEMS", False, lambda m: m.change(Step.ADD_ITEMS, m.pop_marked())),
    0x94: ("MEMOIZE", False, lambda m: m.memo.__setitem__(len(m.memo), m.stack[-1])),
    0x95: ("FRAME", False, lambda m: m.number(8)),
    0x8C: ("SHORT_BINUNICODE", False, _pushes(lambda m: m.text(1))),
    0x8D: ("BINUNICODE8", False, _pushes(lambda m: m.text(8))),
    0x93: ("STACK_GLOBAL", False, _pushes(lambda m: m.find(*m.pop_many(2)))),
    0x43: ("SHORT_BINBYTES", False, _pushes(lambda m: m.binary(1))),
    0x42: ("BINBYTES", False, _pushes(lambda m: m.binary(4))),
    0x8E: ("BINBYTES8", False, _pushes(lambda m: m.binary(8))),
    0x96: ("BYTEARRAY8", False, _pushes(lambda m: m.binary(8, mutable=True))),
    0x54: ("BINSTRING", False, _pushes(lambda m: OldString(m.take(m.number(4))))),
    0x8B: ("LONG4", False, _pushes(lambda m: m.integer(4))),
    0x91: ("FROZENSET", False, _pushes(lambda m: Set(m.pop_marked(), frozen=True))),
    0x92: ("NEWOBJ_EX", False, _pushes(_new_with_keywords)),
    0x30: ("POP", False, _pop),
    0x31: ("POP_MARK", False, lambda m: m.discard(m.pop_marked())),
    0x32: ("DUP", False, _pushes(lambda m: m.stack[-1])),
    0x49: ("INT", False, _pushes(_Machine.decimal)),
    0x4C: ("LONG", False, _pushes(_Machine.decimal)),
    0x46: ("FLOAT", False, _pushes(lambda m: float(m.line()))),
    0x53: ("STRING", False, _pushes(_quoted_string)),
    0x56: ("UNICODE", False, _pushes(lambda m: m.line().decode("raw-unicode-escape"))),
    0x6C: ("LIST", False, _pushes(_Machine.pop_marked)),
    0x64: ("DICT", False, _dict),
    0x67: ("GET", False, _pushes(lambda m: m.memo[int(m.line())])),
    0x70: ("PUT", False, lambda m: m.memo.__setitem__(int(m.line()), m.stack[-1])),
    0x50: ("PERSID", False, _pushes(lambda m: m.persistent(m.line().decode("ascii")))),
    0x69: ("INST", False, _pushes(lambda m: _instance([m.find_by_lines(), *m.pop_marked()]))),
    0x6F: ("OBJ", False, _pushes(lambda m: _instance(m.pop_marked()))),
    **dict.fromkeys((0x82, 0x83, 0x84, 0x97, 0x98), ("EXT", False, _needs_outside_help)),
}
