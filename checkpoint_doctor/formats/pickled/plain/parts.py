"""Reads the parts of a pickled object, and refuses any that has more than its kind should."""

from checkpoint_doctor.core.source import ByteSource, MemoryBytes
from checkpoint_doctor.pickles.nodes import Blob, CallNode, Dict, Global, Mutation, Node, text_of

_RECONSTRUCTOR = "copyreg._reconstructor"


class StaysError(ValueError):
    """The object cannot become plain data without a loss."""


def require(condition: object) -> None:
    if not condition:
        raise StaysError


def class_path(node: CallNode) -> str:
    """Name what is called, seeing through the helper that protocols 0 and 1 use."""
    if node.path == _RECONSTRUCTOR and type(node.arguments) is tuple and node.arguments:
        return node.arguments[0].path if type(node.arguments[0]) is Global else ""
    return node.path


def arguments_of(node: CallNode, *allowed: Mutation) -> tuple[Node, ...]:
    """Return what the object is made from, if nothing but `allowed` is done to it afterwards."""
    steps = [step for step, _ in node.steps or ()]
    require(type(node.arguments) is tuple and node.keywords is None)
    require(set(steps) <= set(allowed) and steps.count(Mutation.BUILD) <= 1)
    arguments: tuple[Node, ...] = node.arguments
    if node.path == _RECONSTRUCTOR:
        return tuple(argument for argument in arguments[2:] if argument is not None)
    return arguments


def added(node: CallNode, step: Mutation) -> list[Node]:
    return [item for kind, items in node.steps or () if kind is step for item in items]


def attribute(node: CallNode, name: str) -> Node:
    arguments_of(node, Mutation.BUILD)
    require(type(node.state) is Dict)
    items = node.state.items
    return items[2 * [text_of(key) for key in items[::2]].index(name) + 1]


def text(node: Node) -> str:
    found = node.decode() if isinstance(node, bytes) and text_of(node) is not None else node
    require(type(found) is str)
    return str(found)


def whole_number(node: Node) -> int:
    require(type(node) is int and node.bit_length() <= 128)
    return int(node)


def byte_source(node: Node) -> ByteSource:
    if type(node) is CallNode and node.path == "builtins.bytearray" and arguments_of(node):
        (node,) = arguments_of(node)
    if type(node) is Blob:
        return node.data
    if isinstance(node, bytes | bytearray):
        return MemoryBytes(bytes(node))
    require(type(node) is CallNode)
    if node.path in ("builtins.bytes", "builtins.bytearray") and not arguments_of(node):
        return MemoryBytes(b"")
    spelt, encoding = map(text, arguments_of(node))
    require(node.path == "_codecs.encode" and encoding == "latin1")
    return MemoryBytes(spelt.encode("latin1"))
