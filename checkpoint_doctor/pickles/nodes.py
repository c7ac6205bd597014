"""The graph that a pickle describes.

Numbers, strings, bytes, tuples and lists stand for themselves. Nodes come from an untrusted
file, so containers are compared by identity and never hashed, printed or walked by recursion.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from checkpoint_doctor.core.source import ByteSource, MemoryBytes

Node = Any


class OldString(bytes):
    """A Python 2 `str`: the loader decides whether it is text."""

    @property
    def is_text(self) -> bool:
        """Whether it is UTF-8, which torch.load assumes."""
        return self.isascii() or self.decode(errors="ignore").encode() == self


@dataclass(slots=True, eq=False)
class Blob:
    """A long run of bytes, left in the file."""

    data: ByteSource
    mutable: bool = False


@dataclass(slots=True, eq=False)
class Dict:
    """Keys and values in turn."""

    items: list[Node] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Set:
    """A set, with its members in the order of the file."""

    items: list[Node] = field(default_factory=list)
    frozen: bool = False


@dataclass(slots=True, eq=False)
class Global:
    """A class or function, by name. `path` is its dotted name in Python 3."""

    module: str
    name: str
    path: str


class Mutation(Enum):
    """What a pickle does to an object after making it."""

    BUILD = auto()
    APPEND = auto()
    SET_ITEMS = auto()
    ADD_ITEMS = auto()
    # A call made for its effect, such as a state setter.
    EFFECT = auto()


class Style(Enum):
    REDUCE = auto()
    NEW = auto()
    NEW_WITH_KEYWORDS = auto()
    INSTANCE = auto()


@dataclass(slots=True, eq=False)
class CallNode:
    """The object that calling `function` would return."""

    function: Node
    arguments: Node
    style: Style = Style.REDUCE
    keywords: Node = None
    steps: list[tuple[Mutation, Node]] | None = None

    @property
    def path(self) -> str:
        return self.function.path if type(self.function) is Global else ""

    @property
    def state(self) -> Node:
        for step, value in reversed(self.steps or ()):
            if step is Mutation.BUILD:
                return value
        return None

    def add(self, step: Mutation, value: Node) -> None:
        if self.steps is None:
            self.steps = []
        self.steps.append((step, value))


@dataclass(slots=True, eq=False)
class Persistent:
    """An object kept outside the pickle. `target` is for whoever knows what it means."""

    identifier: Node
    target: object = None


@dataclass(slots=True, eq=False)
class Pickle:
    """A whole pickle: its graph, and what parsing it showed."""

    root: Node
    protocol: int = 2
    end: int = 0
    globals: dict[str, Global] = field(default_factory=dict)
    # Opcodes that Python's pickler never writes for plain data in protocol 2.
    unusual_opcodes: set[str] = field(default_factory=set)
    # Whether it has Python 2 strings that are not text.
    has_raw_strings: bool = False
    # Calls whose result the pickle throws away.
    effects: list[Node] = field(default_factory=list)
    # The kinds of device that its `torch.device` objects name.
    devices: set[str] = field(default_factory=set)


def named(path: str) -> Global:
    module, _, name = path.rpartition(".")
    return Global(module, name, path)


def text_of(node: Node) -> str | None:
    if type(node) is str:
        return node
    if type(node) is OldString:
        return node.decode("utf-8", "replace")
    return None


def bytes_in(node: Node) -> ByteSource | None:
    """Return a run of bytes, however its protocol spells it."""
    if type(node) is CallNode and type(node.arguments) is tuple:
        first = node.arguments[0] if node.arguments else b""
        if node.path == "_codecs.encode" and type(first) is str:
            return MemoryBytes(first.encode("latin1", "replace"))
        is_binary = node.path in ("builtins.bytes", "builtins.bytearray")
        nests = type(first) is CallNode and first.path != "_codecs.encode"
        return bytes_in(first) if is_binary and not nests else None
    if type(node) is Blob:
        return node.data
    return MemoryBytes(bytes(node)) if type(node) in (bytes, bytearray) else None


def set_members(node: Node) -> Node:
    """Protocol 2 has no opcode for sets, and calls the class with a list."""
    if type(node) is CallNode and node.path in ("builtins.set", "builtins.frozenset"):
        return node.arguments[0] if type(node.arguments) is tuple and node.arguments else None
    return node.items if type(node) is Set else None


_MAPPING_CLASSES = ("collections.OrderedDict", "collections.defaultdict", "builtins.dict")


def flat_items(node: Node) -> list[Node] | None:
    """Return keys and values in turn, if the node is a dict of any class."""
    if type(node) is Dict:
        return node.items
    if type(node) is not CallNode:
        return None
    batches = [value for step, value in node.steps or () if step is Mutation.SET_ITEMS]
    if not batches and node.path not in _MAPPING_CLASSES:
        return None
    items = [item for batch in batches for item in batch]
    if node.path == "collections.OrderedDict" and type(node.arguments) is tuple and node.arguments:
        # Python 2 passes the items as a list of pairs.
        pairs = node.arguments[0]
        if type(pairs) is not list or not all(map(_is_pair, pairs)):
            return None
        return [item for pair in pairs for item in pair] + items
    return items


def _is_pair(node: Node) -> bool:
    return type(node) in (list, tuple) and len(node) == 2


def pairs_of(items: list[Node]) -> Iterator[tuple[Node, Node]]:
    return zip(items[::2], items[1::2], strict=True)


def fields_of(node: Node) -> dict[str, Node]:
    """Return the entries of a dict, or the attributes of an object, that have text keys."""
    items = flat_items(node)
    if items is None and type(node) is CallNode:
        items = flat_items(node.state)
    return {
        name: value for key, value in pairs_of(items or []) if (name := text_of(key)) is not None
    }
