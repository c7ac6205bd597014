"""Walks a pickle's graph to find every tensor, and to give each its key."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import malformed, over_limit
from checkpoint_doctor.core.index import Form, Group, GroupKind, Tensor, View
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats.pickled.describe import describe, name_of
from checkpoint_doctor.formats.pickled.modules import StateNames, module_members, module_records
from checkpoint_doctor.formats.pickled.optimizers import optimizer_in
from checkpoint_doctor.formats.pickled.recognise import (
    BrokenTensorError,
    FoundTensor,
    ordinary_tensor,
    recognise,
)
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.formats.pickled.visits import CONTAINERS, Visit
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Mutation,
    Node,
    Persistent,
    fields_of,
    flat_items,
    pairs_of,
    set_members,
    text_of,
)

# A shared container is listed under each of its names, but a few bytes can make billions of names.
_MOST_REVISITS = 200_000
_MOST_KEY_CHARACTERS = 200_000_000
_MOST_EXTRAS = 10_000
_ADDS = (Mutation.APPEND, Mutation.ADD_ITEMS)


@dataclass(slots=True)
class _Frame:
    """A container whose children are being walked."""

    visit: Visit | None
    children: Iterator[Visit]
    tensors_before: int = 0
    extras_before: int = 0


def index_graph(
    root: Node, listing: Listing, path: str = "", state_names: StateNames = lambda _: None
) -> None:
    """Add the tensors, groups, optimizers and extras under `root` to the checkpoint."""
    _Walker(listing, state_names).walk(Visit(root, path, path, None))


class _Walker:
    def __init__(self, listing: Listing, state_names: StateNames) -> None:
        self.listing = listing
        self.state_names = state_names
        # Whether each container seen held tensors; False too while it is being walked.
        self.has_tensors: dict[int, bool] = {}
        self.revisits = 0
        self.key_characters = 0
        self.extras: list[tuple[str, Node]] = []

    def walk(self, first: Visit) -> None:
        tensors = self.listing.tensors
        frames = [_Frame(None, iter((first,)))]
        while frames:
            for visit in frames[-1].children:
                children = self.enter(visit)
                if children is not None:
                    if len(frames) > limits.NESTING_DEPTH:
                        raise over_limit("The depth of nesting", limits.NESTING_DEPTH)
                    frames.append(_Frame(visit, children, len(tensors), len(self.extras)))
                    break
            else:
                self.leave(frames.pop())
        for key, node in self.extras[:_MOST_EXTRAS]:
            self.listing.extras[key] = describe(node)
        if len({tensor.key for tensor in tensors}) < len(tensors):
            _number_repeated_keys(tensors)

    def enter(self, visit: Visit) -> Iterator[Visit] | None:
        node = visit.node
        self.count_key(visit.key)
        try:
            found = recognise(node)
        except BrokenTensorError as error:
            template = "Tensor {key} cannot be rebuilt: {cause}."
            raise malformed(template, visit.key, key=visit.key, cause=str(error)) from error
        if found is not None:
            self.add_tensor(visit, found)
            if found.state is None or id(found.state) in self.has_tensors:
                return None
            return self.attributes_of_tensor(visit, found)
        if visit.group is not None and visit.group.kind is not GroupKind.SEQUENCE:
            visit.group.others[visit.name] = node
        if (use := use_of(node)) is not None:
            use.storage.pinned = True
        if type(node) in CONTAINERS and type(node) is not Persistent and self.may_enter(visit):
            self.has_tensors[id(node)] = False
            return self.children(visit)
        self.note_extra(visit)
        return None

    def count_key(self, key: str) -> None:
        self.key_characters += len(key)
        if len(key) > limits.KEY_CHARACTERS:
            raise over_limit("The length of a key", limits.KEY_CHARACTERS)
        if self.key_characters > _MOST_KEY_CHARACTERS:
            raise over_limit("The length of all keys together", _MOST_KEY_CHARACTERS)

    def may_enter(self, visit: Visit) -> bool:
        seen = self.has_tensors.get(id(visit.node))
        if seen and visit.plain and self.revisits < _MOST_REVISITS:
            self.revisits += len(flat_items(visit.node) or ()) + 1
            self.revisits += len(visit.node) if type(visit.node) in (list, tuple) else 0
            return True
        return seen is None

    def leave(self, frame: _Frame) -> None:
        visit = frame.visit
        if visit is None:
            return
        has_tensors = len(self.listing.tensors) > frame.tensors_before
        self.has_tensors[id(visit.node)] = has_tensors
        is_top = not visit.key and flat_items(visit.node) is not None
        if not has_tensors and not is_top and recognise(visit.node) is None:
            # One line for the whole container reads better than one for each thing in it.
            del self.extras[frame.extras_before :]
            self.note_extra(visit)

    def note_extra(self, visit: Visit) -> None:
        if visit.plain and visit.module is None:
            self.extras.append((visit.key, visit.node))

    def add_tensor(self, visit: Visit, found: FoundTensor) -> None:
        listing, group = self.listing, visit.group
        if len(listing.tensors) >= limits.TENSORS:
            raise over_limit("The number of tensors", limits.TENSORS)
        if group is not None and listing.groups.setdefault(group.path, group) is not group:
            # Two containers can spell the same path, as {"1": ..., 1: ...} does.
            group = None
        listing.tensors.append(
            Tensor(
                visit.key,
                group.path if group else None,
                visit.name,
                found.view,
                found.form,
                found.device,
                found.requires_grad,
                found.parts,
                found.subclass,
                found.coding,
                handle=Slot(visit.node, visit.parent, visit.position),
            )
        )

    def attributes_of_tensor(self, visit: Visit, found: FoundTensor) -> Iterator[Visit]:
        self.has_tensors[id(found.state)] = False
        for name, value in _attributes(found.state):
            inner = recognise(value) if found.parts else None
            if inner is None or inner.view not in found.parts:
                yield Visit(value, join_key(visit.key, name), name, None, plain=False)

    def children(self, visit: Visit) -> Iterator[Visit]:
        node = visit.node
        if type(members := set_members(node)) is list:
            return self.sequence(replace(visit, node=members, parent=None))
        if type(node) is not CallNode:
            return self.mapping(visit) if type(node) is Dict else self.sequence(visit)
        if node.path.startswith("torch.jit._pickle.") and type(node.arguments) is tuple:
            # A type tag, or a typed list: the value comes first.
            return (replace(visit, node=value, parent=None) for value in node.arguments[:1])
        if (in_module := module_members(visit, self.state_names)) is not None:
            return self.module(visit, in_module)
        return self.mapping(visit) if flat_items(node) is not None else self.unknown(visit)

    def sequence(self, visit: Visit) -> Iterator[Visit]:
        items = visit.node
        group, slot = Group(visit.key, GroupKind.SEQUENCE), visit.slot
        # Long lists of numbers are common, and one of them stands for the rest.
        plain_seen = False
        for position, item in enumerate(items):
            if type(item) in CONTAINERS or not plain_seen:
                plain_seen = plain_seen or type(item) not in CONTAINERS
                name = str(position)
                yield Visit(
                    item, join_key(visit.key, name), name, group, slot, position, visit.plain
                )

    def mapping(self, visit: Visit) -> Iterator[Visit]:
        node, path, slot = visit.node, visit.key, visit.slot
        tensors, groups, dense = self.listing.tensors, self.listing.groups, Form.DENSE
        group, tensors_before, prefix = Group(path, handle=slot), len(tensors), join_key(path, "")
        for position, (own_key, value) in enumerate(pairs_of(flat_items(node) or [])):
            name = own_key if type(own_key) is str else name_of(own_key, position)
            if type(own_key) in CONTAINERS:
                yield Visit(own_key, f"{prefix}#key{position}", name, None, plain=False)
            key, found = prefix + name, ordinary_tensor(value)
            # Nearly every entry of a large file is such, and a visit would take twice as long.
            if found and len(tensors) < limits.TENSORS and groups.setdefault(path, group) is group:
                self.count_key(key)
                tensor = Tensor(key, path, name, found[0], dense, found[1])
                tensor.handle = Slot(value, slot, position)
                tensors.append(tensor)
            else:
                yield Visit(value, key, name, group, slot, position, visit.plain)
        if len(tensors) > tensors_before or not path:
            groups.setdefault(path, group)
        if "param_groups" in group.others and "state" in group.others:
            self.listing.optimizers.append(optimizer_in(path, group.others["param_groups"]))
        if type(node) is CallNode:
            group.modules = module_records(node)
            yield from self.unknown(visit, is_mapping=True)

    def unknown(self, visit: Visit, is_mapping: bool = False) -> Iterator[Visit]:
        node, path = visit.node, visit.key
        group = None if is_mapping else Group(path, GroupKind.OBJECT)
        parts = [("#class", node.function), ("#keywords", node.keywords)]
        if type(node.arguments) is not tuple:
            parts.append(("#arguments", node.arguments))
        elif node.path != "collections.OrderedDict" or not is_mapping:
            parts.extend((str(position), item) for position, item in enumerate(node.arguments))
        appended = [item for step, items in node.steps or () if step in _ADDS for item in items]
        parts.extend((str(position), item) for position, item in enumerate(appended))
        for step, value in node.steps or ():
            if step is Mutation.BUILD:
                parts.extend(_attributes(value))
            elif step is Mutation.EFFECT or (step is Mutation.SET_ITEMS and not is_mapping):
                parts.append(("#state", value))
        for name, value in parts:
            if type(value) in CONTAINERS:
                yield Visit(value, join_key(path, name), name, group, plain=False)
        if not is_mapping and visit.plain and visit.module is None:
            self.extras.append((path, node))

    def module(self, visit: Visit, members: Iterator[Visit]) -> Iterator[Visit]:
        if visit.module is None and visit.plain:
            self.extras.append((visit.key, visit.node.function))
        yield from members


def _number_repeated_keys(tensors: list[Tensor]) -> None:
    """Steps find tensors by key, and two can spell the same, as in {"1": ..., 1: ...}."""
    seen: dict[str, dict[View, int]] = {}
    for position, tensor in enumerate(tensors):
        views = seen.setdefault(tensor.key, {})
        if (number := views.setdefault(tensor.view, len(views) + 1)) > 1:
            tensors[position] = replace(tensor, key=f"{tensor.key}#{number}")


def _attributes(state: Node) -> Iterator[tuple[str, Node]]:
    is_pair = type(state) is tuple and len(state) == 2
    for part in state if is_pair else (state,):
        keys = part.items[::2] if type(part) is Dict else None
        if keys is not None and all(text_of(key) is not None for key in keys):
            yield from fields_of(part).items()
        elif part is not None:
            yield ("#state" if not is_pair or part is state[0] else "#slots"), part
