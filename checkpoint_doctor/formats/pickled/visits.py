"""A stop on the walk through a pickle's graph: a node, with the key by which it was reached."""

from dataclasses import dataclass

from checkpoint_doctor.core.index import Group
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.pickles.nodes import CallNode, Dict, Node, Persistent, Set

# The kinds of node that may be a tensor or a storage, or hold one.
CONTAINERS = frozenset((tuple, list, Dict, Set, CallNode, Persistent))


@dataclass(slots=True, eq=False)
class Visit:
    """`name` is the last part of `key`, and `group` the container that lists the node by it."""

    node: Node
    key: str
    name: str
    group: Group | None
    parent: Slot | None = None
    position: int = 0
    # Reached through dicts, lists and submodules alone.
    plain: bool = True
    # The group of the outermost module, while walking its submodules.
    module: Group | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.node, self.parent, self.position)
