"""Short text for the things in a pickle that are no tensors."""

from checkpoint_doctor.core.text import count_text, shorten
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.pickles.nodes import (
    Blob,
    Call,
    Dict,
    Global,
    Node,
    Persistent,
    Set,
    flat_items,
    pairs_of,
    text_of,
)

_LONGEST = 200
_MOST_ITEMS = 12
_DEEPEST = 2


def class_name(node: Call) -> str:
    """Name an object's class, seeing through the helpers that older protocols use."""
    function = node.function
    if node.path == "copyreg._reconstructor" and type(node.arguments) is tuple and node.arguments:
        function = node.arguments[0]
    if type(function) is Persistent and type(function.identifier) is tuple:
        function = function.identifier[1]
    if type(function) is not Global:
        return "object"
    return "numpy.ndarray" if function.name == "_reconstruct" else function.path


def name_of(key: Node, position: int) -> str:
    """Return how a dict's key appears in a key path."""
    text = text_of(key)
    if text is not None:
        return text
    if type(key) in (int, float, bool, tuple) or key is None:
        return describe(key)
    return f"#{position}"


def describe(node: Node, depth: int = 0) -> str:
    kind = type(node)
    if (text := text_of(node)) is not None:
        return shorten(text, _LONGEST)
    if kind is int and node.bit_length() > 256:
        return "<a huge integer>"
    if kind in (int, float, bool) or node is None:
        return repr(node)
    if kind in (bytes, bytearray, Blob):
        return "<bytes>"
    if kind is Global:
        return str(node.path)
    if kind is Persistent:
        return "<storage>" if use_of(node) else "<class>"
    return shorten(_describe_container(node, depth), _LONGEST)


def _describe_container(node: Node, depth: int) -> str:
    items = flat_items(node)
    name = ""
    if type(node) is Call and items is None:
        name = class_name(node)
        # These are how protocol 2 spells what later ones have opcodes for.
        if name in ("_codecs.encode", "builtins.bytes", "builtins.bytearray"):
            return "<bytes>"
        if name in ("builtins.set", "builtins.frozenset"):
            return "<set>"
        if type(node.state) is not Dict or depth >= _DEEPEST:
            return f"<{name}>"
        items = node.state.items
    if type(node) is Set:
        return "<set>"
    count = len(node) if items is None else len(items) // 2
    if depth >= _DEEPEST and count:
        return f"<{count_text(count, 'item')}>"
    if items is None:
        shown = [describe(item, depth + 1) for item in node[:_MOST_ITEMS]]
    else:
        pairs = pairs_of(items[: 2 * _MOST_ITEMS])
        shown = [f"{describe(key, _DEEPEST)}={describe(item, depth + 1)}" for key, item in pairs]
    body = ", ".join(shown + ["..."] * (count > _MOST_ITEMS))
    if items is not None:
        return f"{name}({body})" if name else f"{{{body}}}"
    return f"[{body}]" if type(node) is list else f"({body})"
