"""Tells whether code may write through a view. A copy in its place would swallow the write."""

import ast
import re
from collections.abc import Iterator

from checkpoint_doctor.project.syntax import Source, called

# Methods whose result has memory of its own. Any other may return a view.
_COPIES = re.compile(
    "clone|sum|mean|(arg)?(max|min)|std|var|norm|abs|exp|log|sqrt|softmax|sigmoid|tanh|relu|"
    "add|sub|mul|div|pow|matmul|b?mm|size|dim|numel|item|tolist|shape|repeat"
)


def may_be_written(source: Source, view: ast.Call) -> bool:
    """Where the view is handed on, the code that gets it is unknown, and so the base decides."""
    uses = list(_uses(source, view, set()))
    if any(_is_write(source, use) for use in uses):
        return True
    return any(_is_handed_on(source, use) for use in uses) and _is_base_used_later(source, view)


def _uses(source: Source, node: ast.expr, seen: set[ast.AST]) -> Iterator[ast.expr]:
    """Yield the expression, and each one in its function that may share its memory."""
    if node in seen:
        return
    seen.add(node)
    yield node
    parent = source.parents[node]
    if isinstance(parent, ast.Attribute) and not _COPIES.fullmatch(parent.attr):
        outer = source.parents[parent]
        is_called = isinstance(outer, ast.Call) and outer.func is parent
        yield from _uses(
            source, outer if isinstance(outer, ast.Call) and is_called else parent, seen
        )
    elif (
        (isinstance(parent, ast.Subscript | ast.Starred) and parent.value is node)
        or isinstance(parent, ast.Tuple | ast.List | ast.IfExp)
        or (isinstance(parent, ast.Call) and called(parent) in ("zip", "enumerate", "reversed"))
    ):
        yield from _uses(source, parent, seen)
    elif node in (getattr(parent, "value", None), getattr(parent, "iter", None)):
        targets = getattr(parent, "targets", None) or [getattr(parent, "target", None)]
        bound = (n for target in filter(None, targets) for n in ast.walk(target))
        names = {ast.unparse(n) for n in bound if isinstance(getattr(n, "ctx", None), ast.Store)}
        for other in ast.walk(source.scope_of(node)):
            is_named = isinstance(other, ast.Name | ast.Attribute) and ast.unparse(other) in names
            is_later = is_named and source.span(other)[0] >= source.span(node)[1]  # type: ignore[arg-type]
            if is_later or (is_named and isinstance(parent, ast.comprehension)):
                yield from _uses(source, other, seen)  # type: ignore[arg-type]


def _is_write(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    if isinstance(parent, ast.Subscript):
        return parent.value is node and isinstance(parent.ctx, ast.Store)
    if isinstance(parent, ast.Attribute):
        return parent.attr.endswith("_") and parent.attr != "requires_grad_"
    if isinstance(parent, ast.Call):
        is_in_place = called(parent).endswith("_") and called(parent) != "copy_"
        is_flagged = any(item.arg == "inplace" for item in parent.keywords)
        return (is_in_place or is_flagged) and parent.args[:1] == [node]
    is_output = isinstance(parent, ast.keyword) and parent.arg == "out"
    return is_output or (isinstance(parent, ast.AugAssign) and parent.target is node)


def _is_handed_on(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    if isinstance(parent, ast.Call | ast.keyword):
        call = parent if isinstance(parent, ast.Call) else source.parents[parent]
        library = ast.unparse(getattr(call, "func", call)).partition(".")[0]
        return library not in ("torch", "F", "print", "len")
    return isinstance(parent, ast.Return | ast.Yield)


def _is_base_used_later(source: Source, view: ast.Call) -> bool:
    base = view.func.value if isinstance(view.func, ast.Attribute) else view
    while isinstance(base, ast.Call | ast.Subscript):
        base = getattr(base.func, "value", base.func) if isinstance(base, ast.Call) else base.value
    name, statement = ast.unparse(base), source.statement_at(view.lineno)
    if name in map(ast.unparse, getattr(statement, "targets", ())):
        return False
    return any(
        ast.unparse(other) == name and source.span(other)[0] >= source.span(view)[1]
        for other in ast.walk(source.scope_of(view))
        if isinstance(other, ast.Name | ast.Attribute) and isinstance(other.ctx, ast.Load)
    )
