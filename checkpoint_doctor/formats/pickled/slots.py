"""Where a tensor or a container sits in a pickle's graph, and what only the graph knows of it."""

from dataclasses import dataclass

from checkpoint_doctor.core.index import Group, Tensor
from checkpoint_doctor.formats.pickled.describe import name_of
from checkpoint_doctor.formats.pickled.recognise import recognise
from checkpoint_doctor.pickles.nodes import Node, fields_of, flat_items, text_of


@dataclass(slots=True, eq=False)
class Slot:
    """One node can sit in several. Only dicts, lists and tuples count as parents."""

    node: Node
    parent: "Slot | None" = None
    position: int = 0


def entry_slots(group: Group) -> dict[str, Slot]:
    """Return the slots of a dict's entries, by their names."""
    parent = group.handle
    items = flat_items(parent.node) if isinstance(parent, Slot) else None
    if items is None or not isinstance(parent, Slot):
        return {}
    return {
        name_of(key, position): Slot(items[2 * position + 1], parent, position)
        for position, key in enumerate(items[::2])
    }


def odd_keys(tensors: list[Tensor]) -> dict[Tensor, Node]:
    """Return the keys that are not strings, for the tensors that stand under such."""
    items: dict[Slot, list[Node] | None] = {}
    found = {}
    for tensor in tensors:
        if isinstance(slot := tensor.handle, Slot) and slot.parent is not None:
            if slot.parent not in items:
                items[slot.parent] = flat_items(slot.parent.node)
            if (flat := items[slot.parent]) and text_of(flat[2 * slot.position]) is None:
                found[tensor] = flat[2 * slot.position]
    return found


def attribute_names(tensor: Tensor) -> list[str]:
    """Return what was set on a tensor, as in `weight.gain = 0.5`."""
    found = recognise(tensor.handle.node) if isinstance(tensor.handle, Slot) else None
    state = found and found.state
    return [
        name for part in (state if type(state) is tuple else (state,)) for name in fields_of(part)
    ]
