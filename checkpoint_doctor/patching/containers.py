"""Wraps a list or dict of layers in a ModuleList, a ParameterDict or the like."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass

from checkpoint_doctor.core.model import Unregistered
from checkpoint_doctor.patching.edits import OLD, Edit, imports, replace
from checkpoint_doctor.project.nearby import files_near, text_of
from checkpoint_doctor.project.syntax import Source, called, read_source

# What torch's containers do as Python's own do. They lack `get`, `+` with a list, and more.
_METHODS = ("append", "extend", "items", "keys", "values", "update")
_FUNCTIONS = ("len", "enumerate", "zip", "reversed", "list", "tuple", "iter")


@dataclass(frozen=True, slots=True)
class InTorchsContainers:
    held: Unregistered

    def __call__(self, source: Source, line: int) -> Iterator[Edit]:
        statement = source.statement_at(line)
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            return
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        value = statement.value
        # A line that assigns None only makes room, and lists that are appended later stay plain.
        if (
            not all(isinstance(t, ast.Attribute) and _suits_its_uses(source, t) for t in targets)
            or isinstance(value, ast.Constant)
            or max(_levels_written(value), 1) != self.held.levels_to_wrap
        ):
            return
        nn = "nn" if "nn" in source.imported else "torch.nn"
        kind = f"{nn}.{'Module' if self.held.holds_layers else 'Parameter'}"
        yield from _wrapped(source, value, kind, is_dict=self.held.container == "dict")
        yield from () if nn == "nn" else imports(source, "torch")


def _suits_its_uses(home: Source, target: ast.Attribute) -> bool:
    others = (path for path in files_near([os.getcwd()], (".py",)) if target.attr in text_of(path))
    return all(
        _is_supported(source, node)
        for source in filter(None, (home, *map(read_source, others)))
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Attribute) and node.attr == target.attr
        if source.span(node) != home.span(target)
    )


def _is_supported(source: Source, use: ast.Attribute) -> bool:
    parent = source.parents[use]
    if isinstance(parent, ast.Attribute):
        return parent.attr in _METHODS
    if isinstance(parent, ast.Call):
        return called(parent) in _FUNCTIONS
    if isinstance(parent, ast.Compare):
        return all(isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot) for op in parent.ops)
    return isinstance(parent, ast.Subscript | ast.Starred | ast.For | ast.comprehension)


def _items_written(node: ast.expr) -> list[ast.expr] | None:
    """Return None unless this is a literal or a comprehension of a list, tuple or dict."""
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, ast.ListComp):
        return [node.elt]
    return [node.value] if isinstance(node, ast.DictComp) else None


def _levels_written(node: ast.expr) -> int:
    items = _items_written(node)
    return 0 if items is None else 1 + max(map(_levels_written, items), default=0)


def _wrapped(source: Source, node: ast.expr, kind: str, *, is_dict: bool) -> Iterator[Edit]:
    yield replace(source, node, f"{kind}{'Dict' if is_dict else 'List'}({OLD})")
    for item in _items_written(node) or ():
        if _items_written(item) is not None:
            is_inner_dict = isinstance(item, ast.Dict | ast.DictComp)
            yield from _wrapped(source, item, kind, is_dict=is_inner_dict)
