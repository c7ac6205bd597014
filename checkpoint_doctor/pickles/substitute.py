"""Copies a graph with some of its nodes swapped, and leaves the original as it is."""

from collections.abc import Callable
from dataclasses import replace

from checkpoint_doctor.pickles.nodes import CallNode, Dict, Global, Node, Persistent, Set

_MUTABLE = (list, Dict, Set, CallNode)


def substituted(root: Node, swap: Callable[[Node], Node]) -> tuple[Node, dict[str, Global]]:
    """Return the copy, and the globals that it names. Shared nodes and cycles stay so.

    `swap` returns a node itself, or what stands in for it; its parts are asked about in turn.
    """
    copier = _Copier(swap)
    result = copier.image(root)
    while copier.unfilled:
        copier.fill(*copier.unfilled.pop())
    return result, copier.globals


class _Copier:
    def __init__(self, swap: Callable[[Node], Node]) -> None:
        self.swap = swap
        # By `id`, with the original, since an `id` is unique only while its object lives.
        self.images: dict[int, tuple[Node, Node]] = {}
        self.unfilled: list[tuple[Node, Node]] = []
        self.globals: dict[str, Global] = {}

    def image(self, node: Node) -> Node:
        node = self.swap(node)
        return self.of_tuple(node) if type(node) is tuple else self.of_other(node)

    def of_other(self, node: Node) -> Node:
        kind = type(node)
        if kind is Global:
            self.globals.setdefault(node.path, node)
        elif kind is Persistent:
            self.image(node.identifier)
        if kind not in _MUTABLE:
            return node
        if id(node) not in self.images:
            self.images[id(node)] = node, [] if kind is list else replace(node)
            self.unfilled.append(self.images[id(node)])
        return self.images[id(node)][1]

    def of_tuple(self, root: tuple[Node, ...]) -> Node:
        """A tuple needs its items first. They may nest deeper than Python may recurse."""
        pending = [root]
        while pending:
            node = pending.pop()
            if id(node) in self.images:
                continue
            items = list(map(self.swap, node))
            if waiting := [i for i in items if type(i) is tuple and id(i) not in self.images]:
                pending += [node, *waiting]
                continue
            made = (self.images[id(i)][1] if type(i) is tuple else self.of_other(i) for i in items)
            self.images[id(node)] = node, tuple(made)
        return self.images[id(root)][1]

    def fill(self, old: Node, new: Node) -> None:
        if type(old) is list:
            new.extend(map(self.image, old))
        elif type(old) is CallNode:
            parts = map(self.image, (old.function, old.arguments, old.keywords))
            new.function, new.arguments, new.keywords = parts
            new.steps = old.steps and [(step, self.image(value)) for step, value in old.steps]
        else:
            new.items = list(map(self.image, old.items))
