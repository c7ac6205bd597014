"""Makes the graph of an edited checkpoint, and indexes it as a reader will.

An edit to a dict or list reaches it by the path that was named, and by no other: whatever else
refers to that container keeps the old one. Objects are edited wherever they are referred to.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from checkpoint_doctor.core.index import Checkpoint, ModuleRecord, Storage, Tensor
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.formats.pickled.document import Script, index_document, indexed_anew
from checkpoint_doctor.formats.pickled.rewrite import metadata_table
from checkpoint_doctor.formats.pickled.slots import Slot, entry_slots
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.formats.pickled.tensor_nodes import ORDERED_DICT, TensorNodes, tagged
from checkpoint_doctor.pickles.nodes import (
    Dict,
    Mutation,
    Node,
    Pickle,
    flat_items,
    pairs_of,
    text_of,
)
from checkpoint_doctor.pickles.substitute import substituted

# What stands in the place of one entry: each node with its name, or with None to keep the key.
_Entries = tuple[tuple[str | None, Node], ...]
# The position for entries that are added at the end.
_END = -1


@dataclass(slots=True)
class Edits:
    """What one round of steps does to an index."""

    # What stands in the place of each tensor that changes: nothing, or one or more tensors.
    successors: dict[Tensor, list[Tensor]] = field(default_factory=dict)
    # Those that only get another layout or dtype, which is meant wherever they are referred to.
    refitted: set[Tensor] = field(default_factory=set)
    added: list[Tensor] = field(default_factory=list)
    # New names for entries that are not tensors, by group and name. None drops one.
    entries: dict[tuple[str, str], str | None] = field(default_factory=dict)
    # The new `_metadata` of each state dict in which modules were renamed.
    modules: dict[str, dict[str, ModuleRecord]] = field(default_factory=dict)


def edited(checkpoint: Checkpoint, edits: Edits) -> Checkpoint:
    editor = _Editor(checkpoint, edits)
    return with_nodes_swapped(checkpoint, lambda node: editor.everywhere.get(id(node), node))


def retagged(checkpoint: Checkpoint, device: str, on_cpu: set[Storage]) -> Checkpoint:
    swaps: dict[int, tuple[Node, Node]] = {}

    def swap(node: Node) -> Node:
        use = use_of(node)
        new = tagged(node, "cpu" if use is not None and use.storage in on_cpu else device)
        return node if new is node else swaps.setdefault(id(node), (node, new))[1]

    if isinstance(checkpoint.document, Pickle):
        return with_nodes_swapped(checkpoint, swap)
    # Without a graph of its own, a checkpoint may still hold parts of its input's.
    slots = {t: t.handle.node for t in checkpoint.tensors if isinstance(t.handle, Slot)}
    others = [list(group.others.values()) for group in checkpoint.groups.values()]
    (nodes, others), _ = substituted((list(slots.values()), others), swap)
    handles = dict(zip(slots, map(Slot, nodes), strict=True))
    tensors = [
        t
        if t.device == "meta"
        else replace(
            t, device="cpu" if t.view.storage in on_cpu else device, handle=handles.get(t, t.handle)
        )
        for t in checkpoint.tensors
    ]
    groups = {
        path: replace(group, others=dict(zip(group.others, values, strict=True)))
        for (path, group), values in zip(checkpoint.groups.items(), others, strict=True)
    }
    return replace(checkpoint, tensors=tensors, groups=groups)


def with_nodes_swapped(checkpoint: Checkpoint, swap: Callable[[Node], Node]) -> Checkpoint:
    def copied(pickle: Pickle) -> Pickle:
        (root, effects), used = substituted((pickle.root, pickle.effects), swap)
        return replace(pickle, root=root, effects=effects, globals=used)

    assert isinstance(checkpoint.document, Pickle)
    document = copied(checkpoint.document)
    if isinstance(document, Script) and document.constants is not None:
        document.constants = copied(document.constants)
    facts = checkpoint.pickle and replace(checkpoint.pickle, globals=tuple(document.globals))
    listing = Listing(checkpoint.format, document=document, pickle=facts)
    index_document(document, listing)
    return indexed_anew(checkpoint, listing)


class _Editor:
    def __init__(self, checkpoint: Checkpoint, edits: Edits) -> None:
        # Nodes to swap wherever they are, by `id`.
        self.everywhere: dict[int, Node] = {}
        self.by_parent: dict[Slot, dict[int, _Entries]] = {}
        self.node_for = TensorNodes()
        self.edit_tensors(checkpoint, edits)
        slots = {
            path: entry_slots(checkpoint.groups[path]) for path in {p for p, _ in edits.entries}
        }
        for (path, name), new_name in edits.entries.items():
            slot = slots[path][name]
            self.put(slot, () if new_name is None else ((new_name, slot.node),))
        for tensor in edits.added:
            parent = checkpoint.groups[tensor.group or ""].handle
            assert isinstance(parent, Slot)
            changes = self.by_parent.setdefault(parent, {})
            changes[_END] = (*changes.get(_END, ()), (tensor.name, self.node_for(tensor)))
        groups = checkpoint.groups
        self.rebuild({id(groups[path].handle): table for path, table in edits.modules.items()})

    def edit_tensors(self, checkpoint: Checkpoint, edits: Edits) -> None:
        sharers: dict[int, list[Tensor]] = {}
        for tensor in checkpoint.tensors:
            assert isinstance(tensor.handle, Slot)
            sharers.setdefault(id(tensor.handle.node), []).append(tensor)
        for old, successors in edits.successors.items():
            assert isinstance(old.handle, Slot)
            node = old.handle.node
            nodes = [
                node if (t.handle, t.view) == (old.handle, old.view) else self.node_for(t)
                for t in successors
            ]
            if nodes and edits.refitted.issuperset(sharers[id(node)]):
                self.everywhere[id(node)] = nodes[0]
                if [t.name for t in successors] == [old.name]:
                    continue
            names = (None if t.name == old.name else t.name for t in successors)
            self.put(old.handle, tuple(zip(names, nodes, strict=True)))

    def put(self, slot: Slot, entries: _Entries) -> None:
        if slot.parent is None:
            self.everywhere[id(slot.node)] = entries[0][1] if entries else None
        else:
            self.by_parent.setdefault(slot.parent, {})[slot.position] = entries

    def rebuild(self, modules: dict[int, dict[str, ModuleRecord]]) -> None:
        """Make each edited container, and so edit its parent. The deepest go first."""
        levels: dict[int, dict[Slot, None]] = {}
        for slot in self.by_parent:
            levels.setdefault(_depth(slot), {})[slot] = None
        # One container under two names stays one, if both got the same edits.
        made: dict[object, Node] = {}
        for depth in range(max(levels, default=-1), -1, -1):
            for slot in levels[depth]:
                changes = self.by_parent[slot]
                outline = frozenset(
                    (at, n, id(x)) for at, e in changes.items() for n, x in e or [(0, 0)]
                )
                if (known := (id(slot.node), outline)) not in made:
                    made[known] = _rebuilt(slot.node, changes, modules.get(id(slot)))
                if slot.parent is None:
                    self.everywhere[id(slot.node)] = made[known]
                    continue
                siblings = self.by_parent.setdefault(slot.parent, {})
                named = siblings.get(slot.position, ((None, None),))
                siblings[slot.position] = tuple((name, made[known]) for name, _ in named)
                levels.setdefault(depth - 1, {})[slot.parent] = None


def _depth(slot: Slot) -> int:
    depth = 0
    while slot.parent is not None:
        slot, depth = slot.parent, depth + 1
    return depth


def _rebuilt(
    old: Node, edits: dict[int, _Entries], modules: dict[str, ModuleRecord] | None
) -> Node:
    if type(old) in (list, tuple):
        # What is left out of a list leaves None, so that the others keep their positions.
        swapped = {
            position: entries[0][1] if entries else None for position, entries in edits.items()
        }
        return type(old)(swapped.get(position, item) for position, item in enumerate(old))
    pairs = list(pairs_of(flat_items(old) or []))
    items = _edited_items(pairs, edits)
    if type(old) is Dict:
        return Dict(items)
    new = replace(old, steps=[(Mutation.SET_ITEMS, items)])
    if old.path == ORDERED_DICT.path:
        new.arguments = ()
    for step, value in old.steps or ():
        if step is Mutation.BUILD and type(value) is Dict:
            new.add(step, _edited_attributes(value, pairs, edits, modules))
        elif step is not Mutation.SET_ITEMS:
            new.add(step, new if value is old else value)
    return new


def _edited_items(pairs: list[tuple[Node, Node]], edits: dict[int, _Entries]) -> list[Node]:
    return [
        item
        for position, (key, value) in [*enumerate(pairs), (_END, (None, None))]
        for name, node in edits.get(position, () if position == _END else ((None, value),))
        for item in (key if name is None else name, node)
    ]


def _edited_attributes(
    state: Dict,
    pairs: list[tuple[Node, Node]],
    edits: dict[int, _Entries],
    modules: dict[str, ModuleRecord] | None,
) -> Dict:
    """A state dict has `_metadata` there, and a dict with attribute access all its items again."""
    attributes = list(pairs_of(state.items))
    mirrored = {
        (text_of(pairs[at][0]), id(pairs[at][1])): e for at, e in edits.items() if at != _END
    }
    changes: dict[int, _Entries] = {}
    for position, (key, value) in enumerate(attributes):
        if (known := (text_of(key), id(value))) in mirrored:
            changes[position] = mirrored[known]
        elif modules is not None and text_of(key) == "_metadata":
            changes[position] = ((None, metadata_table(modules)),)
    return Dict(_edited_items(attributes, changes))
