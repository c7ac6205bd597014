"""What torch's restricted unpickler, the default of `torch.load`, needs to open a graph."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from checkpoint_doctor.core.index import Storage
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.formats.pickled.tensor_nodes import is_bare_tensor
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Global,
    Mutation,
    Node,
    OldString,
    Persistent,
    Set,
    Style,
    named,
    text_of,
)
from checkpoint_doctor.pickles.reach import COMPOUND, children, reachable

# The loader adds items only to objects of exactly these classes.
_FILLED = {
    Mutation.SET_ITEMS: ("builtins.dict", "collections.OrderedDict", "collections.Counter"),
    Mutation.APPEND: ("builtins.list",),
}
# These return an instance of the class that is their first argument.
_MAKES_ITS_ARGUMENT = re.compile(r"copyreg\._reconstructor|numpy\._?core\.multiarray\._reconstruct")
# The loader has no opcode for anything longer.
_LONGEST_BYTES = 255


@dataclass(slots=True)
class Needs:
    """What the loader must allow, once the graph is written in protocol 2."""

    globals: dict[str, Global] = field(default_factory=dict)
    # NumPy's codes. A dtype's own class must be allowed too, and the pickle does not name it.
    dtypes: dict[str, None] = field(default_factory=dict)
    # Whether it is refused whichever of the named classes are allowed.
    refused: bool = False
    has_raw_strings: bool = False
    storages: set[Storage] = field(default_factory=set)

    @property
    def opens_by_default(self) -> bool:
        return not self.refused and DEFAULT_GLOBALS.issuperset(self.globals)


def parts_of(node: Node) -> Iterable[Node]:
    return children(node) if not is_bare_tensor(node) else (node.function, node.arguments[0])


def needs_of(
    root: Node, effects: Iterable[Node] = (), inside: Callable[[Node], Iterable[Node]] = parts_of
) -> Needs:
    roots = [*effects, root]
    needs = Needs(refused=len(roots) > 1 or _has_cycle_through_a_tuple(root))
    for node in reachable(roots, inside):
        kind = type(node)
        if kind is Global:
            needs.globals.setdefault(node.path, node)
        elif use := use_of(node):
            needs.storages.add(use.storage)
        elif kind is Set and node.frozen:
            needs.globals.setdefault("builtins.frozenset", named("builtins.frozenset"))
        elif kind is CallNode:
            _add_call(node, needs)
        elif kind is OldString:
            needs.has_raw_strings |= not node.is_text
            needs.refused |= len(node) > _LONGEST_BYTES or not node.is_text
        elif kind is int:
            needs.refused |= node.bit_length() >= 8 * _LONGEST_BYTES
    return needs


def _add_call(node: CallNode, needs: Needs) -> None:
    is_named = type(node.function) in (Global, Persistent)
    needs.refused |= not is_named or node.style not in (Style.REDUCE, Style.NEW)
    for step, _ in node.steps or ():
        if step is not Mutation.BUILD:
            needs.refused |= node.path not in _FILLED.get(step, ())
        elif node.path == "numpy.dtype" and type(node.arguments) is tuple and node.arguments:
            needs.dtypes[text_of(node.arguments[0]) or ""] = None
        else:
            needs.refused |= not _names_its_class(node)


def _names_its_class(node: CallNode) -> bool:
    """State is set only on an allowed class, and a function may return any."""
    is_class = node.style is Style.NEW or node.path.rpartition(".")[2].lstrip("_")[:1].isupper()
    return is_class or _MAKES_ITS_ARGUMENT.fullmatch(node.path) is not None


def _has_cycle_through_a_tuple(root: Node) -> bool:
    """Such a tuple is written twice, and the loader lacks the opcode that drops the copy."""
    pending: list[tuple[Node, Iterator[Node]]] = [(None, iter((root,)))]
    seen, unfinished = set(), set[int]()
    while pending:
        for node in pending[-1][1]:
            if type(node) not in COMPOUND or is_bare_tensor(node):
                continue
            if id(node.arguments if type(node) is CallNode else node) in unfinished:
                return True
            if id(node) not in seen:
                seen.add(id(node))
                if type(node) is tuple:
                    unfinished.add(id(node))
                pending.append((node, iter(children(node))))
                break
        else:
            unfinished.discard(id(pending.pop()[0]))
    return False
