"""Goes through a graph without recursion."""

from collections.abc import Callable, Iterable, Iterator

from checkpoint_doctor.pickles.nodes import CallNode, Dict, Mutation, Node, Persistent, Set

COMPOUND = frozenset((tuple, list, Dict, Set, CallNode))


def children(node: Node) -> Iterable[Node]:
    """Return what a node holds, in the order in which it is written."""
    kind = type(node)
    if kind is CallNode:
        parts = [node.function, node.arguments, node.keywords]
        for step, value in node.steps or ():
            parts += [value] if step in (Mutation.BUILD, Mutation.EFFECT) else value
        return parts
    if kind is Persistent:
        return (node.identifier,)
    found: Iterable[Node] = node.items if kind in (Dict, Set) else node if kind in COMPOUND else ()
    return found


def reachable(
    roots: Iterable[Node], inside: Callable[[Node], Iterable[Node]] = children
) -> Iterator[Node]:
    """Yield each container once, and everything else wherever it occurs."""
    pending, seen = [iter(roots)], set()
    while pending:
        for node in pending[-1]:
            if type(node) not in COMPOUND and type(node) is not Persistent:
                yield node
            elif id(node) not in seen:
                seen.add(id(node))
                yield node
                pending.append(iter(inside(node)))
                break
        else:
            pending.pop()
