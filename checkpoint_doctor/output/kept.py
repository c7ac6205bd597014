"""Checks that a written file still has all of the input that no step was meant to change.

This goes by the input and the steps' keys alone, so a fault in carrying out the plan shows here
even where the file agrees with what was planned.
"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.index import Checkpoint, Form, Tensor, View
from checkpoint_doctor.core.keys import is_under, join_key
from checkpoint_doctor.formats.pickled.describe import name_of
from checkpoint_doctor.formats.pickled.recognise import FoundTensor, recognise
from checkpoint_doctor.formats.pickled.slots import Slot, entry_slots
from checkpoint_doctor.formats.pickled.storages import use_of
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.output.verify import counterparts
from checkpoint_doctor.pickles.long_bytes import same_content
from checkpoint_doctor.pickles.nodes import (
    CallNode,
    Dict,
    Global,
    Mutation,
    Node,
    Persistent,
    Pickle,
    Set,
    bytes_in,
    flat_items,
    pairs_of,
    text_of,
)
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.operations.cast import Cast


@dataclass(frozen=True, slots=True)
class Licence:
    """What the steps may change."""

    # The last key of each of the input's that they move; None for one that is dropped or computed.
    fates: Mapping[str, str | None]
    # Whether all that `fates` does not name may be left out.
    extracts: bool
    cast_to: frozenset[DType | None]


def losses_from_input(
    source: Checkpoint, planned: Checkpoint, written: Checkpoint, licence: Licence
) -> Iterator[str]:
    """`written` must be known to have the values of `planned`."""
    old, new = source.document, written.document
    is_whole = FORMATS[written.format].keeps_every_entry and not licence.extracts
    if isinstance(old, Pickle) and isinstance(new, Pickle) and is_whole:
        yield from _GraphComparison(source, planned, written, licence).differences(old, new)
        return
    kept = {tensor.key: tensor for tensor in planned.tensors}
    others = {join_key(path, n) for path, group in source.groups.items() for n in group.others}
    entries = others.intersection(licence.fates)
    for tensor in source.tensors:
        named = tensor.key in licence.fates
        if not named and (licence.extracts or any(is_under(tensor.key, e) for e in entries)):
            continue
        key = licence.fates.get(tensor.key, tensor.key)
        if key is not None and not (key in kept and _same_values(tensor, kept[key], licence)):
            yield f"{tensor.key} is not as it was in the input"


def _same_values(old: Tensor | FoundTensor, new: Tensor, licence: Licence) -> bool:
    if (old.form, old.view.shape, old.parts) != (new.form, new.view.shape, new.parts):
        return False
    before, after = operand_of(old.view), operand_of(new.view)
    while after != before and isinstance(after, Cast) and after.dtype in licence.cast_to:
        (after,) = after.operands
    if isinstance(before, View) and isinstance(after, View):
        alike = layout.same_layout(before.shape, before.stride, after.stride)
        return not before.numel or (alike and before._replace(stride=after.stride) == after)
    return before == after


@dataclass(slots=True)
class _Changes:
    """What may change in one slot, and in those inside it."""

    gone: bool = False
    new_name: str | None = None
    inside: dict[int, "_Changes"] = field(default_factory=dict)


# A node of the input, the one in its place in the output, what may differ, and a key for messages.
_Pair = tuple[Node, Node, _Changes | None, str]


class _GraphComparison:
    def __init__(
        self, source: Checkpoint, planned: Checkpoint, written: Checkpoint, licence: Licence
    ) -> None:
        self.licence = licence
        self.planned = {
            id(new.handle.node): old
            for old, new in counterparts(planned, written)
            if isinstance(new.handle, Slot)
        }
        # By the `id` of the outermost node from which only dicts and lists lead to a change.
        self.changes: dict[int, _Changes] = {}
        slots = [(t.key, t.group or "", t.handle) for t in source.tensors if t.key in licence.fates]
        for path, group in source.groups.items():
            if names := [name for name in group.others if join_key(path, name) in licence.fates]:
                by_name = entry_slots(group)
                slots += [(join_key(path, name), path, by_name.get(name)) for name in names]
        for key, path, slot in slots:
            if isinstance(slot, Slot):
                self.allow(slot, licence.fates[key], path)

    def allow(self, slot: Slot, fate: str | None, group: str) -> None:
        positions = []
        while slot.parent is not None:
            positions.append(slot.position)
            slot = slot.parent
        changes = self.changes.setdefault(id(slot.node), _Changes())
        for position in reversed(positions):
            changes = changes.inside.setdefault(position, _Changes())
        changes.gone = fate is None
        changes.new_name = fate and fate[len(group) + bool(group) :]

    def differences(self, old: Pickle, new: Pickle) -> Iterator[str]:
        pending: list[_Pair] = [(old.root, new.root, None, "")]
        pending += [(a, b, None, "") for a, b in zip(old.effects, new.effects, strict=False)]
        seen: set[tuple[int, int, int]] = set()
        while pending:
            before, after, changes, key = pending.pop()
            changes = self.changes.get(id(before), changes)
            if (changes and changes.gone) or (id(before), id(after), id(changes)) in seen:
                continue
            if type(before) in (list, tuple, Dict, Set, CallNode):
                seen.add((id(before), id(after), id(changes)))
            parts = self.parts(before, after, changes, key)
            if parts is None:
                yield f"{key or 'the outer object'} is not as it was in the input"
            pending += parts or ()

    def parts(self, old: Node, new: Node, changes: _Changes | None, key: str) -> list[_Pair] | None:
        """Return what is left to compare of two nodes, or None if they differ themselves."""
        if (tensor := recognise(old)) is not None:
            return self.tensor_parts(tensor, recognise(new), self.planned.get(id(new)), key)
        if (items := flat_items(old)) is not None:
            return self.mapping_parts(old, new, items, changes, key)
        (label, ours), (other_label, theirs) = _outline(old), _outline(new)
        if label != other_label or len(ours) != len(theirs):
            data, other = bytes_in(old), bytes_in(new)
            return [] if data and other and same_content(data, other) else None
        inside = changes.inside if changes and type(old) in (list, tuple) else {}
        return [
            (a, b, inside.get(at), key)
            for at, (a, b) in enumerate(zip(ours, theirs, strict=True))
            if type(a) is not type(b) or type(a) not in (int, str) or a != b
        ]

    def tensor_parts(
        self, old: FoundTensor, new: FoundTensor | None, planned: Tensor | None, key: str
    ) -> list[_Pair] | None:
        if new is None or _traits(old) != _traits(new):
            return None
        # The parts of a wrapper are not listed by themselves, and are covered by its checksums.
        if planned is not None and not _same_values(old, planned, self.licence):
            return None
        return [(old.state, new.state, None, key)] if old.state is not None else []

    def mapping_parts(
        self, old: Node, new: Node, items: list[Node], changes: _Changes | None, key: str
    ) -> list[_Pair] | None:
        theirs = flat_items(new)
        if theirs is None or type(old) is not type(new):
            return None
        by_name = {name: v for k, v in pairs_of(theirs) if (name := text_of(k)) is not None}
        unnamed: Iterator[tuple[Node, Node]] = (
            pair for pair in pairs_of(theirs) if text_of(pair[0]) is None
        )
        inside, parts = changes.inside if changes else {}, list[_Pair]()
        for position, (old_key, value) in enumerate(pairs_of(items)):
            allowed, path = inside.get(position), join_key(key, name_of(old_key, position))
            name = (allowed and allowed.new_name) or text_of(old_key)
            if allowed and allowed.gone:
                # One that is computed anew keeps its key, which need not be text.
                unnamed = _without_next(old_key, unnamed) if name is None else unnamed
            elif name is None:
                new_key, found = next(unnamed, (_ABSENT, _ABSENT))
                parts += [(old_key, new_key, None, path), (value, found, allowed, path)]
            else:
                parts.append((value, by_name.get(name, _ABSENT), allowed, path))
        if type(old) is CallNode:
            edited = {id(items[2 * position + 1]) for position in inside}
            ours, others = (_beside_items(node) for node in (old, new))
            if len(ours) != len(others):
                return None
            for a, b in zip(ours, others, strict=True):
                parts.append(
                    (a, b, _mirrored(a, edited, changes) if a is not old else changes, key)
                )
        return parts


_ABSENT = object()


def _traits(found: FoundTensor) -> tuple[object, ...]:
    dtype = None if found.form is Form.DENSE else found.view.dtype
    return found.form, found.view.shape, dtype, found.requires_grad, found.subclass, found.coding


def _without_next(key: Node, pairs: Iterator[tuple[Node, Node]]) -> Iterator[tuple[Node, Node]]:
    rest = list(pairs)
    is_there = bool(rest) and _spelling(rest[0][0]) == _spelling(key)
    return iter(rest[1:] if is_there else rest)


def _spelling(key: Node) -> object:
    data = bytes_in(key)
    return (type(key), name_of(key, 0)) if data is None else data.read_all()


def _beside_items(node: CallNode) -> list[Node]:
    """Return the class, arguments and attributes of a dict's subclass."""
    arguments = () if node.path == "collections.OrderedDict" else node.arguments
    others = (value for step, value in node.steps or () if step is not Mutation.SET_ITEMS)
    return [node.function, arguments, *others]


def _mirrored(state: Node, edited: set[int], changes: _Changes | None) -> _Changes | None:
    """An edited dict's `_metadata` follows its keys, as do attributes that repeat its items."""
    if type(state) is not Dict or not (changes and changes.inside):
        return None
    return _Changes(
        inside={
            position: _Changes(gone=True)
            for position, (name, value) in enumerate(pairs_of(state.items))
            if id(value) in edited or text_of(name) == "_metadata"
        }
    )


def _outline(node: Node) -> tuple[object, list[Node] | tuple[Node, ...]]:
    """Return what a node is, whichever protocol spells it, and the nodes inside it."""
    kind = type(node)
    if kind in (list, tuple):
        return kind, node
    if kind is Set:
        name = "frozenset" if node.frozen else "set"
        return _outline(CallNode(Global("builtins", name, f"builtins.{name}"), (node.items,)))
    if kind is CallNode:
        steps = node.steps or []
        added = [x for step, value in steps for x in (value if step in _BATCHED else [value])]
        label = node.style, [step for step, _ in steps if step not in _BATCHED]
        return label, [node.function, node.arguments, node.keywords, *added]
    if kind is Persistent:
        use = use_of(node)
        if use is None:
            # A class with its source text, which only the legacy format keeps.
            return _outline(node.identifier[1])
        return (
            use.dtype,
            use.window[1] if use.window else _count(use.storage.size_bytes, use.dtype),
        ), ()
    if kind is Global:
        return (Global, node.path), ()
    return (kind, struct.pack("<d", node) if kind is float else node), ()


def _count(size_bytes: int, dtype: DType | None) -> int:
    return size_bytes // (dtype.size_bytes if dtype else 1)


_BATCHED = (Mutation.APPEND, Mutation.ADD_ITEMS, Mutation.SET_ITEMS)
