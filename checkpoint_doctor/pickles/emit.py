"""Writes a graph as a pickle.

The whole graph is written anew, because splicing opcodes breaks memo references. For plain data
in protocol 2, only opcodes that `weights_only=True` and LibTorch accept are used.
"""

import pickle as op
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.source import ByteSource, Joined, MemoryBytes
from checkpoint_doctor.pickles.long_bytes import spelling_of
from checkpoint_doctor.pickles.nodes import (
    Blob,
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    OldString,
    Persistent,
    Set,
    Style,
    named,
)

# Each writer yields the children to write next, which keeps deep graphs off the call stack.
_Children = Iterator[Node]
_BATCH = 1000
_SHORT_RUN_BYTES = 1 << 12
_ENCODE = named("_codecs.encode")
_BYTEARRAY = named("__builtin__.bytearray")
_SET = named("__builtin__.set")
_FROZENSET = named("__builtin__.frozenset")
_SMALL_TUPLES = {1: op.TUPLE1, 2: op.TUPLE2, 3: op.TUPLE3}


def emit(root: Node) -> bytes:
    return emit_lazily(root).read_all()


def emit_lazily(
    root: Node,
    *,
    protocol: int = 2,
    replacements: Mapping[int, Node] | None = None,
    persistent: Callable[[Persistent], Node] = lambda node: node,
    effects: Sequence[Node] = (),
    for_libtorch: bool = False,
) -> ByteSource:
    """Return the pickle of a graph. Long runs of bytes are read only when it is.

    `replacements` swaps nodes by `id`. `persistent` is asked, in the order of writing, what to
    write for each persistent node.
    """
    writer = _Writer(max(protocol, 2), replacements or {}, persistent, for_libtorch)
    for effect in effects:
        writer.write(effect)
        writer.out += op.POP
    writer.write(root)
    return Joined([*writer.parts, MemoryBytes(bytes(writer.out + op.STOP))])


class _Writer:
    def __init__(
        self,
        protocol: int,
        replacements: Mapping[int, Node],
        persistent: Callable[[Persistent], Node],
        for_libtorch: bool,
    ) -> None:
        self.protocol = protocol
        self.replacements = replacements
        self.persistent = persistent
        self.for_libtorch = for_libtorch
        self.parts: list[ByteSource] = []
        self.out = bytearray(op.PROTO + bytes([protocol]))
        self.memo: dict[object, int] = {}
        # An `id` is unique only while its object lives.
        self.alive: list[Node] = []
        self.begun: set[int] = set()

    def write(self, root: Node) -> None:
        pending: list[_Children] = [iter((root,))]
        while pending:
            for node in pending[-1]:
                children = self.begin(self.replacements.get(id(node), node))
                if children is not None:
                    pending.append(children)
                    break
            else:
                pending.pop()

    def begin(self, node: Node) -> _Children | None:
        kind = type(node)
        if kind is int:
            self.integer(node)
        elif kind is str:
            self.text(node)
        elif kind is bool:
            self.out += op.NEWTRUE if node else op.NEWFALSE
        elif node is None:
            self.out += op.NONE
        elif kind is float:
            self.out += op.BINFLOAT + struct.pack(">d", node)
        elif kind is Global:
            self.name(node)
        elif kind is tuple and not node:
            self.out += op.EMPTY_TUPLE
        elif kind is OldString:
            short = len(node) < 256
            self.sized(op.SHORT_BINSTRING if short else op.BINSTRING, 1 if short else 4, node)
        elif not self.recall(id(node)):
            self.alive.append(node)
            return _COMPOUNDS[kind](self, node)
        return None

    def sized(self, opcode: bytes, width_bytes: int, data: bytes) -> None:
        self.out += opcode + len(data).to_bytes(width_bytes, "little")
        self.out += data

    def run(self, opcode: bytes, width_bytes: int, data: ByteSource) -> None:
        self.out += opcode + data.size_bytes.to_bytes(width_bytes, "little")
        if data.size_bytes < _SHORT_RUN_BYTES:
            self.out += data.read_all()
        else:
            self.parts += MemoryBytes(bytes(self.out)), data
            self.out.clear()

    def recall(self, key: object) -> bool:
        slot = self.memo.get(key)
        if slot is not None:
            self.out += op.BINGET + bytes([slot]) if slot < 256 else struct.pack("<cI", b"j", slot)
        return slot is not None

    def remember(self, key: object) -> None:
        slot = self.memo[key] = len(self.memo)
        self.out += op.BINPUT + bytes([slot]) if slot < 256 else struct.pack("<cI", b"r", slot)

    def settle(self, node: Node) -> bool:
        """Remember a finished node; or, if a cycle has written it meanwhile, use that copy."""
        if id(node) not in self.memo:
            self.remember(id(node))
            return True
        self.out += op.POP
        self.recall(id(node))
        return False

    def integer(self, value: int) -> None:
        if 0 <= value < 256:
            self.out += op.BININT1 + bytes([value])
        elif 0 <= value < 65536:
            self.out += op.BININT2 + struct.pack("<H", value)
        elif -(2**31) <= value < 2**31:
            self.out += op.BININT + struct.pack("<i", value)
        else:
            # LibTorch reads only eight-byte longs.
            size = max(8, (value if value > 0 else ~value).bit_length() // 8 + 1)
            data = value.to_bytes(size, "little", signed=True)
            self.sized(op.LONG1 if size < 256 else op.LONG4, 1 if size < 256 else 4, data)

    def text(self, value: str) -> None:
        if not self.recall(value):
            self.sized(op.BINUNICODE, 4, value.encode("utf-8", "surrogatepass"))
            self.remember(value)

    def text_run(self, utf8: ByteSource) -> None:
        is_huge = utf8.size_bytes >= 2**32
        self.run(op.BINUNICODE8 if is_huge else op.BINUNICODE, 8 if is_huge else 4, utf8)

    def name(self, node: Global) -> None:
        module, name = node.module, node.name
        if self.recall((module, name)):
            return
        if "\n" in module + name or self.protocol >= 4:
            self.text(module)
            self.text(name)
            self.out += op.STACK_GLOBAL
        else:
            self.out += op.GLOBAL + f"{module}\n{name}\n".encode("utf-8", "surrogatepass")
        self.remember((module, name))

    def batches(self, items: Sequence[Node], opcode: bytes) -> _Children:
        for start in range(0, len(items), _BATCH):
            self.out += op.MARK
            yield from items[start : start + _BATCH]
            self.out += opcode

    def tuple_(self, node: tuple[Node, ...]) -> _Children:
        if len(node) not in _SMALL_TUPLES:
            self.out += op.MARK
        yield from node
        self.out += _SMALL_TUPLES.get(len(node), op.TUPLE)
        self.settle(node)

    def list_(self, node: list[Node]) -> _Children:
        self.out += op.EMPTY_LIST
        self.remember(id(node))
        yield from self.batches(node, op.APPENDS)

    def dict_(self, node: Dict) -> _Children:
        self.out += op.EMPTY_DICT
        self.remember(id(node))
        yield from self.batches(node.items, op.SETITEMS)

    def set_(self, node: Set) -> _Children:
        if self.protocol < 4:
            # The list is remembered, so a cycle through the set ends there.
            yield CallNode(_FROZENSET if node.frozen else _SET, (node.items,))
            self.settle(node)
        elif node.frozen:
            self.out += op.MARK
            yield from node.items
            self.out += op.FROZENSET
            self.settle(node)
        else:
            self.out += op.EMPTY_SET
            self.remember(id(node))
            yield from self.batches(node.items, op.ADDITEMS)

    def binary(self, node: bytes | bytearray | Blob) -> _Children:
        data = node.data if isinstance(node, Blob) else MemoryBytes(bytes(node))
        mutable = node.mutable if isinstance(node, Blob) else isinstance(node, bytearray)
        if mutable and self.protocol >= 5:
            self.run(op.BYTEARRAY8, 8, data)
        elif mutable:
            yield CallNode(_BYTEARRAY, (Blob(data),))
        elif self.protocol < 3:
            yield _ENCODE
            self.text_run(spelling_of(data))
            yield "latin1"
            self.out += op.TUPLE2 + op.REDUCE
        elif data.size_bytes < 2**32:
            self.run(op.BINBYTES, 4, data)
        else:
            self.run(op.BINBYTES8, 8, data)
        self.remember(id(node))

    def call(self, node: CallNode) -> _Children:
        if node.style is Style.INSTANCE:
            self.out += op.MARK
            yield from (node.function, *node.arguments)
            self.out += op.OBJ
        elif node.style is Style.NEW_WITH_KEYWORDS:
            yield from (node.function, node.arguments, node.keywords)
            self.out += op.NEWOBJ_EX
        else:
            yield from (node.function, node.arguments)
            self.out += op.NEWOBJ if node.style is Style.NEW else op.REDUCE
        # LibTorch makes the object only at BUILD, so that is when it can be remembered.
        if not self.for_libtorch and not self.settle(node):
            return
        if self.for_libtorch:
            self.refuse_cycle(node)
        for step, value in node.steps or ():
            if step in (Mutation.BUILD, Mutation.EFFECT):
                yield value
                self.out += op.BUILD if step is Mutation.BUILD else op.POP
            else:
                yield from self.batches(value, _STEP_OPCODES[step])
        if self.for_libtorch:
            self.settle(node)

    def refuse_cycle(self, node: CallNode) -> None:
        if id(node) in self.begun:
            raise DoctorError("An object in this archive holds itself, which LibTorch cannot read.")
        self.begun.add(id(node))

    def persistent_(self, node: Persistent) -> _Children:
        written = self.persistent(node)
        if type(written) is not Persistent:
            yield written
        elif not self.recall(id(written)):
            self.alive.append(written)
            yield written.identifier
            self.out += op.BINPERSID
            self.remember(id(written))


_STEP_OPCODES = {
    Mutation.APPEND: op.APPENDS,
    Mutation.SET_ITEMS: op.SETITEMS,
    Mutation.ADD_ITEMS: op.ADDITEMS,
}
_COMPOUNDS: dict[type, Callable[[_Writer, Node], _Children]] = {
    tuple: _Writer.tuple_,
    list: _Writer.list_,
    Dict: _Writer.dict_,
    Set: _Writer.set_,
    bytes: _Writer.binary,
    bytearray: _Writer.binary,
    Blob: _Writer.binary,
    CallNode: _Writer.call,
    Persistent: _Writer.persistent_,
}
