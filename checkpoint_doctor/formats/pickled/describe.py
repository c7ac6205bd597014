"""Short text for the things in a pickle that are not tensors."""

from checkpoint_doctor.core.text import count_text, dims_text, shorten
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.pickles.nodes import (
    Blob,
    CallNode,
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
_LONGEST_CONTAINER = 600
_MOST_FIELDS = 40
_DEEPEST = 6
_DEEPEST_OBJECT = 3
# A key's name is part of the reports and patterns that people keep.
_DEEPEST_IN_A_KEY = 2
# Protocol 2 has no opcodes for these.
_SPELT_AS_CALLS = {
    **dict.fromkeys(("_codecs.encode", "builtins.bytes", "builtins.bytearray"), "<bytes>"),
    **dict.fromkeys(("builtins.set", "builtins.frozenset"), "<set>"),
}


def class_name(node: CallNode) -> str:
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
        return shorten(describe(key, _DEEPEST - _DEEPEST_IN_A_KEY), _LONGEST)
    return f"#{position}"


def describe(node: Node, depth: int = 0, room: int = _LONGEST_CONTAINER) -> str:
    """A harmless object is shown by its values. `room` is about how many characters to spend."""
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
        return "<storage>" if use_of(node) else class_name(CallNode(node, ()))
    if kind is CallNode and (text := _describe_object(node, depth, room)):
        return text
    return shorten(_describe_container(node, depth, room), _LONGEST_CONTAINER)


def _describe_object(node: CallNode, depth: int, room: int) -> str | None:
    # Most files hold no objects, and these modules are slow to import.
    from checkpoint_doctor.formats.pickled.plain.kinds import ARRAY, UNREADABLE, kind_of, plain_form
    from checkpoint_doctor.formats.pickled.plain.numpy_values import array_of

    if node.path in _SPELT_AS_CALLS:
        return _SPELT_AS_CALLS[node.path]
    if node.path == "builtins.range":
        return f"range{describe(node.arguments, _DEEPEST - 1)}" if depth < _DEEPEST - 1 else None
    if kind_of(node.path) is ARRAY:
        try:
            array = array_of(node)
        except UNREADABLE:
            return None
        return f"<numpy.ndarray {array.element.name} {dims_text(array.shape)}>"
    form = plain_form(node)
    # A Namespace shows its attributes under its own name.
    if form is None or form.kind.name == "Namespace":
        return None
    if type(form.value) is CallNode:
        return describe(form.value, depth + 1, room) if depth < _DEEPEST else None
    return describe(form.value, depth, room) or '""'


def _describe_container(node: Node, depth: int, room: int) -> str:
    items = flat_items(node)
    name = ""
    if type(node) is CallNode and items is None:
        name = class_name(node)
        if type(node.state) is not Dict or depth >= _DEEPEST_OBJECT:
            return f"<{name}>"
        items = node.state.items
    if type(node) is Set:
        return "<set>"
    count = len(node) if items is None else len(items) // 2
    if depth >= _DEEPEST and count:
        return f"<{count_text(count, 'item')}>"
    entries = (
        (("", item) for item in node[:_MOST_ITEMS])
        if items is None
        else ((f"{describe(k, _DEEPEST)}=", v) for k, v in pairs_of(items[: 2 * _MOST_FIELDS]))
    )
    shown: list[str] = []
    for label, item in entries:
        if room <= 0:
            break
        shown.append(label + describe(item, depth + 1, room - len(label)))
        room -= len(shown[-1]) + len(", ")
    body = ", ".join([*shown, "..."] if count > len(shown) else shown)
    if items is not None:
        return f"{name}({body})" if name else f"{{{body}}}"
    return f"[{body}]" if type(node) is list else f"({body})"
