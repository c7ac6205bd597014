"""What the classes that a default torch.load allows can take, so that a damaged use is noticed.

Nothing is called. Classes that are not listed may take anything.
"""

import re
from collections.abc import Callable

from checkpoint_doctor.core.dtypes import DTYPES
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    Persistent,
    Set,
    text_of,
)

_Arguments = tuple[Node, ...]
_DEVICE = re.compile(r"[A-Za-z_]+(:(0|[1-9][0-9]{0,8}))?")
_LAYOUT = re.compile(r"torch\.(strided|sparse_(coo|csr|csc|bsr|bsc)|_mkldnn|jagged)")
_LATIN_1 = re.compile("[\0-\xff]*")
_ORDERED_DICT = "collections.OrderedDict"
_MOST_MEMBERS = 16


def _kinds(arguments: _Arguments) -> tuple[type, ...]:
    return tuple(map(type, arguments))


def _is_device(arguments: _Arguments) -> bool:
    kind = text_of(arguments[0]) if arguments else None
    index = arguments[1:]
    has_index = _kinds(index) == (int,) and 0 <= index[0] < 1 << 31
    return bool(kind and _DEVICE.fullmatch(kind)) and (has_index or not index)


def _is_size(arguments: _Arguments) -> bool:
    if _kinds(arguments) not in ((tuple,), (list,)):
        return not arguments
    return {int, CallNode}.issuperset(_kinds(arguments[0]))


def _is_bytes(arguments: _Arguments) -> bool:
    texts = [text_of(argument) for argument in arguments]
    return texts[1:] == ["latin1"] and texts[0] is not None and bool(_LATIN_1.fullmatch(texts[0]))


def _is_set(arguments: _Arguments) -> bool:
    return not arguments or (_kinds(arguments) in ((list,), (tuple,)) and hashable(arguments[0]))


_ACCEPTS: dict[str, Callable[[_Arguments], bool]] = {
    # Dtypes, quantization schemes and storage classes are only ever named.
    **{
        path: lambda _: False
        for path in DEFAULT_GLOBALS
        if path.removeprefix("torch.") in DTYPES
        or re.fullmatch(r"torch\.(per_\w+|\w+Storage)", path)
    },
    _ORDERED_DICT: lambda a: not a or _kinds(a) in ((list,), (tuple,), (Dict,)),
    "collections.Counter": lambda a: _kinds(a) in ((), (Dict,)),
    "builtins.set": _is_set,
    "builtins.complex": lambda a: len(a) < 3 and {int, float}.issuperset(_kinds(a)),
    "_codecs.encode": _is_bytes,
    "torch.Size": _is_size,
    "torch.device": _is_device,
    "torch.serialization._get_layout": lambda a: (
        len(a) == 1 and bool(_LAYOUT.fullmatch(text_of(a[0]) or ""))
    ),
}
# These give objects that no later opcode can change.
_FINISHED = frozenset(_ACCEPTS.keys() - {_ORDERED_DICT, "collections.Counter"}) | {
    f"torch._utils._rebuild_{name}" for name in ("tensor_v2", "tensor_v3", "parameter")
}


def check_call(function: Node, arguments: Node) -> None:
    if type(function) is Global:
        accepts = _ACCEPTS.get(function.path)
        if accepts is not None and not (type(arguments) is tuple and accepts(arguments)):
            raise ValueError(f"{function.path} is called with arguments that it refuses")
    elif type(function) not in (CallNode, Persistent) or _is_plain_data(function):
        raise ValueError("it calls something that is not a function or a class")


def check_change(target: CallNode, step: Mutation, value: Node) -> None:
    if target.path == _ORDERED_DICT:
        fits = step is Mutation.SET_ITEMS or (
            step is Mutation.BUILD and type(value) in (Dict, CallNode)
        )
    else:
        fits = target.path not in _FINISHED
    if not fits:
        raise ValueError("an opcode is applied to an object that cannot take it")


def hashable(nodes: list[Node] | tuple[Node, ...], depth: int = 0) -> bool:
    if {list, Dict, Set, CallNode, tuple}.isdisjoint(map(type, nodes)):
        return True
    return not any(
        type(node) in (list, Dict)
        or (type(node) is Set and not node.frozen)
        or (type(node) is CallNode and node.path in (_ORDERED_DICT, "builtins.set"))
        # Tuples can share members without bound, so only the start of one is looked at.
        or (type(node) is tuple and not depth and not hashable(node[:_MOST_MEMBERS], 1))
        for node in nodes
    )


def _is_plain_data(node: Node) -> bool:
    return type(node) is CallNode and (node.path in _FINISHED or node.path == _ORDERED_DICT)
