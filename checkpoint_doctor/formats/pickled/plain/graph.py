"""Makes a new graph in which each harmless object is plain data.

An object of any other class stays whole, with every container that it holds: its own code expects
them as they were saved.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.index import Storage, View
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.formats.pickled.plain import numpy_values
from checkpoint_doctor.formats.pickled.plain.kinds import (
    UNREADABLE,
    PlainForm,
    is_config_class,
    plain_form,
)
from checkpoint_doctor.formats.pickled.tensor_nodes import is_bare_tensor, plain_tensor
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    OldString,
    Pickle,
    Set,
)
from checkpoint_doctor.pickles.reach import COMPOUND, children, reachable

# A few bytes can describe a long range, or name one array's bytes again and again.
_MOST_NEW_ITEMS = 1 << 22
_DEEPEST_KEY = 3
_LONGEST_INNER_KEY = 16
_NO_KEY = object()
_CHANGING = COMPOUND | {OldString, Global}
_MUTABLE = (list, Dict, Set, View)


@dataclass(slots=True)
class Plain:
    root: Node = None
    # How many objects were changed, by the name of their kind.
    changed: Counter[str] = field(default_factory=Counter)
    # Those of the arrays that became tensors.
    storages: list[Storage] = field(default_factory=list)


def make_plain(pickle: Pickle, holds: Callable[[DType], bool] = lambda _: True) -> Plain:
    """The old graph is not changed. `holds` tells which dtypes the output's tensors may have."""
    forms, foreign = _find_forms(pickle.root, holds)
    copier = _Copier(forms, {id(node) for node in reachable([*foreign, *pickle.effects])})
    copier.result.root = copier.copy(pickle.root)
    while copier.unfilled:
        copier.fill(*copier.unfilled.pop())
    return copier.result


def _find_forms(
    root: Node, holds: Callable[[DType], bool]
) -> tuple[dict[int, PlainForm], list[CallNode]]:
    """Return the plain forms by `id`, and the objects that have none."""
    forms: dict[int, PlainForm] = {}
    foreign, pending, seen, room = [], [root], set(), _MOST_NEW_ITEMS
    while pending:
        node = pending.pop()
        if type(node) not in COMPOUND or id(node) in seen or is_bare_tensor(node):
            continue
        seen.add(id(node))
        if type(node) is not CallNode or _is_torchs_or_plain(node):
            pending += children(node)
        elif room > 0 and (form := _form_within(node, holds)):
            forms[id(node)] = form
            pending.append(form.value)
            room -= _item_count(form.value)
        else:
            foreign.append(node)
    return forms, foreign


def _item_count(value: Node) -> int:
    """Count the items of nested lists, by the first of each level."""
    count = 1
    for _ in range(limits.RANK):
        if type(value) is not list or not value:
            break
        count, value = min(count * len(value), numpy_values.LONGEST_LIST), value[0]
    return count


def _is_torchs_or_plain(node: CallNode) -> bool:
    arguments = node.arguments if type(node.arguments) is tuple else ()
    # A tensor's subclass is among the arguments.
    named = (part.path for part in arguments if type(part) is Global)
    return node.path in DEFAULT_GLOBALS and DEFAULT_GLOBALS.issuperset(named)


def _form_within(node: CallNode, holds: Callable[[DType], bool]) -> PlainForm | None:
    form = plain_form(node)
    if form is None or type(form.value) is not View or holds(form.value.dtype):
        return form
    try:
        return form._replace(value=numpy_values.as_lists(numpy_values.array_of(node)))
    except UNREADABLE:
        return None


class _Copier:
    """Makes each container empty first and fills it later, which keeps sharing and cycles."""

    def __init__(self, forms: dict[int, PlainForm], held_by_objects: set[int]) -> None:
        self.forms = forms
        self.held_by_objects = held_by_objects
        self.result = Plain()
        self.copies: dict[int, Node] = {}
        self.unfilled: list[tuple[Node, Node]] = []

    def copy(self, first: Node) -> Node:
        """Tuples and plain forms need their parts first, and may be nested beyond recursion."""
        if type(first) not in _CHANGING or is_bare_tensor(first):
            return first
        pending, begun = [first], set()
        while pending:
            node = pending[-1]
            if type(node) not in _CHANGING or id(node) in self.copies:
                pending.pop()
            elif id(node) not in begun:
                begun.add(id(node))
                pending += self.needed_first(node)
            else:
                self.copies[id(pending.pop())] = self.made(node)
        return self.copied(first)

    def copied(self, node: Node) -> Node:
        return self.copies.get(id(node), node)

    def form_of(self, node: Node) -> PlainForm | None:
        form = self.forms.get(id(node))
        is_shared = form and id(node) in self.held_by_objects and type(form.value) in _MUTABLE
        return None if is_shared else form

    def needed_first(self, node: Node) -> Iterable[Node]:
        form = self.form_of(node)
        return (form.value,) if form else node if type(node) is tuple else ()

    def made(self, node: Node) -> Node:
        if form := self.form_of(node):
            self.result.changed[form.kind.name] += 1
            if type(form.value) is not View:
                return self.copied(form.value)
            assert form.value.storage is not None
            form.value.storage.name = f"array {len(self.result.storages)}"
            self.result.storages.append(form.value.storage)
            return plain_tensor(form.value)
        if type(node) is OldString:
            self.result.changed["Python 2 string"] += 1
            return _decoded(node)
        if type(node) is Global:
            if not is_config_class(node.path):
                return node
            self.result.changed["config class name"] += 1
            return node.path
        if type(node) is tuple:
            return tuple(map(self.copied, node))
        if id(node) in self.held_by_objects or is_bare_tensor(node):
            return node
        if type(node) is Set and node.frozen:
            self.result.changed["frozenset"] += 1
        empty = replace(node) if type(node) is CallNode else type(node)()
        self.unfilled.append((node, empty))
        return empty

    def fill(self, old: Node, new: Node) -> None:
        if type(old) is list:
            new += map(self.copy, old)
        elif type(old) is Dict:
            new.items = self.items(old.items)
        elif type(old) is Set:
            new.items = self.keys(old.items)
        else:
            self.fill_call(old, new)

    def fill_call(self, old: CallNode, new: CallNode) -> None:
        arguments, steps = old.arguments, old.steps or []
        if old.path == "builtins.set" and type(arguments) is tuple:
            new.arguments = tuple(self.keys(a) if type(a) is list else a for a in arguments)
        else:
            new.arguments = self.copy(arguments)
        # Keys are compared across the batches in which they were written.
        items = [item for step, batch in steps if step is Mutation.SET_ITEMS for item in batch]
        new.steps = [(Mutation.SET_ITEMS, self.items(items))] if items else []
        for step, value in steps:
            if step is not Mutation.SET_ITEMS:
                is_batch = step in (Mutation.APPEND, Mutation.ADD_ITEMS)
                new.add(step, list(map(self.copy, value)) if is_batch else self.copy(value))

    def items(self, old: list[Node]) -> list[Node]:
        pairs = zip(self.keys(old[::2]), map(self.copy, old[1::2]), strict=True)
        return [item for pair in pairs for item in pair]

    def keys(self, old: list[Node]) -> list[Node]:
        """A key stays an object if its plain form cannot be a key, or equals another key."""
        if all(type(key) in (str, int) for key in old):
            return list(old)
        new = list(map(self.copy, old))
        values = list(map(_key_value, new))
        counts = Counter(value for value in values if value is not _NO_KEY)
        return [n if counts[v] == 1 else o for o, n, v in zip(old, new, values, strict=True)]


def _key_value(node: Node, depth: int = 0) -> object:
    """Return something that compares as the key would."""
    if type(node) is not tuple:
        return _NO_KEY if type(node) in _MUTABLE else node
    if depth == _DEEPEST_KEY or (depth and len(node) > _LONGEST_INNER_KEY):
        return _NO_KEY
    values = tuple(_key_value(item, depth + 1) for item in node)
    return _NO_KEY if _NO_KEY in values else values


def _decoded(old: OldString) -> str:
    """torch.load tries UTF-8, and advises Latin-1 for what is not."""
    try:
        return old.decode()
    except UnicodeDecodeError:
        return old.decode("latin1")
