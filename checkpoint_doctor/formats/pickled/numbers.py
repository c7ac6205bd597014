"""The plain numbers that are saved beside the tensors, such as a step or a learning rate."""

from collections import deque

from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.keys import join_key
from checkpoint_doctor.formats.pickled.plain.kinds import plain_form
from checkpoint_doctor.pickles.nodes import CallNode, Node, fields_of

_DEEPEST = 4
_MOST_ITEMS = 8
_MOST_VISITS = 200_000


def numbers_in(checkpoint: Checkpoint) -> dict[str, float]:
    """Return each by its key. Of a list, only the first few items are looked at."""
    pending: deque[tuple[str, Node, int]] = deque(
        (join_key(path, name), node, 0)
        for path, group in checkpoint.groups.items()
        for name, node in group.others.items()
        if join_key(path, name) not in checkpoint.groups
    )
    found, visits = {}, 0
    while pending and visits < _MOST_VISITS:
        key, node, depth = pending.popleft()
        if type(node) is CallNode and (form := plain_form(node)) is not None:
            node = form.value
        if type(node) is float or (type(node) is int and node.bit_length() < 64):
            found[key] = float(node)
        elif depth < _DEEPEST:
            is_list = type(node) in (list, tuple)
            inner = dict(enumerate(node[:_MOST_ITEMS])) if is_list else fields_of(node)
            pending += ((f"{key}/{name}", item, depth + 1) for name, item in inner.items())
            visits += len(inner)
    return found
