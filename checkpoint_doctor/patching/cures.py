"""Each kind of change to a line of source, as the pieces of text that it inserts or replaces."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.model import ModelIndex, Unregistered, locations_at
from checkpoint_doctor.patching.syntax import Source, argument, called

VIEWS = ("view", "view_as")
EXPANSIONS = ("expand", "expand_as", "broadcast_to", "unfold", "as_strided")
_REGISTRATIONS = {"register_buffer": (1, "tensor"), "Parameter": (0, "data"), "Buffer": (0, "data")}
_AVAILABLE = '{} if torch.cuda.is_available() else "cpu"'


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True, slots=True)
class Cure:
    change: Callable[[Source, int], Iterator[Edit]]
    at: Location


def _around(source: Source, node: ast.expr, before: str, after: str) -> Iterator[Edit]:
    if before:
        yield Edit(source.start(node), source.start(node), before)
    yield Edit(source.end(node), source.end(node), after)


def _then(source: Source, node: ast.expr, text: str, before: str = "") -> Iterator[Edit]:
    """Append a method's call to an expression."""
    binds = isinstance(node, ast.Call | ast.Name | ast.Attribute | ast.Subscript)
    return _around(source, node, before + "(" * (not binds), ")" * (not binds) + text)


def _imported(source: Source) -> set[str]:
    """Return the names that the whole file can use: a function's own imports do not count."""
    imports = (
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and source.scope_of(node) is source.tree
    )
    return {alias.asname or alias.name.partition(".")[0] for n in imports for alias in n.names}


def _import_torch(source: Source) -> Iterator[Edit]:
    """It goes after the docstring and the `__future__` imports, which must come first."""
    if "torch" not in _imported(source):
        body = source.tree.body[ast.get_docstring(source.tree) is not None :]
        first = next(node for node in body if getattr(node, "module", "") != "__future__")
        at = source.start_of_line([*getattr(first, "decorator_list", ()), first][0].lineno)
        yield Edit(at, at, "import torch" + ("\r\n" if "\r\n" in source.text else "\n"))


def is_written_through(source: Source, view: ast.Call) -> bool:
    """Tell whether the code writes to a view's result. A copy would swallow such a write."""
    holder, uses = source.parents[view], [view]
    if isinstance(holder, ast.Assign):
        names = set(map(ast.unparse, holder.targets))
        named = (
            n for n in ast.walk(source.scope_of(view)) if isinstance(n, ast.Name | ast.Attribute)
        )
        uses = [n for n in named if ast.unparse(n) in names and n.lineno > view.lineno]  # type: ignore[misc]
    return any(_is_written_to(source, use) for use in uses)


def _is_written_to(source: Source, node: ast.expr) -> bool:
    parent = source.parents[node]
    if isinstance(parent, ast.Subscript) and parent.value is node:
        return isinstance(parent.ctx, ast.Store) or _is_written_to(source, parent)
    if isinstance(parent, ast.Attribute):
        is_in_place = parent.attr.endswith("_") and parent.attr != "requires_grad_"
        return is_in_place or (parent.attr == "data" and _is_written_to(source, parent))
    if isinstance(parent, ast.Call):
        return (
            called(parent).endswith("_") and called(parent) != "copy_" and parent.args[:1] == [node]
        )
    is_output = isinstance(parent, ast.keyword) and parent.arg == "out"
    return is_output or (isinstance(parent, ast.AugAssign) and parent.target is node)


def contiguous_before_view(source: Source, line: int) -> Iterator[Edit]:
    for call in source.calls_at(line, *VIEWS):
        if isinstance(call.func, ast.Attribute) and not is_written_through(source, call):
            at = source.end(call.func) - len(call.func.attr)
            yield Edit(at, at, "contiguous().")


def clone(source: Source, line: int) -> Iterator[Edit]:
    """The line registers an expanded tensor, makes one, or assigns one."""
    calls, statement = source.calls_at(line, *_REGISTRATIONS), source.statement_at(line)
    if not calls and statement is not None and not hasattr(statement, "body"):
        inside = (n for n in ast.walk(statement) if isinstance(n, ast.Call))
        calls = [call for call in inside if called(call) in _REGISTRATIONS]
    found = [argument(call, *_REGISTRATIONS[called(call)]) for call in calls]
    found = found or list(source.calls_at(line, *EXPANSIONS))
    if not found and isinstance(statement, ast.Assign):
        found = [statement.value]
    for node in filter(None, found):
        yield from _then(source, node, ".clone()")


def map_location(source: Source, line: int) -> Iterator[Edit]:
    calls = source.calls_at(line, "load", "load_from_checkpoint")
    for call in [c for c in calls if "torch" in ast.unparse(c.func)] or calls[:1]:
        given = [*call.args, *(item.value for item in call.keywords)]
        if (old := argument(call, 1, "map_location")) is not None:
            yield Edit(source.start(old), source.end(old), '"cpu"')
        elif given and all(item.arg for item in call.keywords):
            # After the last argument's own brackets, and before any comma or comment.
            at = max(map(source.end, given))
            while (rest := source.text[at : source.end(call) - 1]).lstrip().startswith(")"):
                at += rest.index(")") + 1
            yield Edit(at, at, ', map_location="cpu"')


def available_device(source: Source, _: int) -> Iterator[Edit]:
    """The program would fail at the next such line too, so the whole file is changed."""
    edits = []
    for node in ast.walk(source.tree):
        if not isinstance(node, ast.Call | ast.Constant) or _asks_for_cuda(source, node):
            continue
        if (
            isinstance(node, ast.Call)
            and called(node) == "cuda"
            and isinstance(node.func, ast.Attribute)
        ):
            number = argument(node, 0, "device")
            if number is None:
                end = source.end(node.func)
                opening = source.text.index("(", end) + 1
                device = _AVAILABLE.format('"cuda"') + ", " * bool(node.keywords)
                edits += [Edit(end - len("cuda"), end, "to"), Edit(opening, opening, device)]
            else:
                edits.append(Edit(source.end(node.func) - len("cuda"), source.end(node.func), "to"))
                edits += _around(source, number, "", _AVAILABLE.format(""))
        elif isinstance(node, ast.Constant) and _names_a_gpu(source, node):
            edits += _around(source, node, "", _AVAILABLE.format(""))
    yield from [*edits, *_import_torch(source)] if edits else ()


def _names_a_gpu(source: Source, node: ast.Constant) -> bool:
    parent = source.parents[node]
    is_device = (
        isinstance(parent, ast.Assign | ast.AnnAssign | ast.arguments)
        or (isinstance(parent, ast.Call) and called(parent) in ("to", "device"))
        or (isinstance(parent, ast.keyword) and parent.arg in ("device", "default"))
    )
    return is_device and str(node.value).partition(":")[0] == "cuda"


def _asks_for_cuda(source: Source, node: ast.AST) -> bool:
    conditions = (n.test for n in source.around(node) if isinstance(n, ast.If | ast.IfExp))
    return any("is_available" in ast.unparse(test) for test in conditions)


def contiguous_before_save(source: Source, line: int) -> Iterator[Edit]:
    return _each_saved(source, line, "contiguous()")


def copies_before_save(source: Source, line: int) -> Iterator[Edit]:
    return _each_saved(source, line, "clone().contiguous()")


def _each_saved(source: Source, line: int, change: str) -> Iterator[Edit]:
    for call in source.calls_at(line, "save_file", "save")[:1]:
        if (tensors := argument(call, 0, "tensors")) is not None:
            yield from _then(source, tensors, ".items()}", f"{{k: t.{change} for k, t in ")


@dataclass(frozen=True, slots=True)
class _InTorchsContainers:
    """Wraps the list or dict that a line assigns in a ModuleList, a ParameterDict or the like."""

    held: Unregistered

    def __call__(self, source: Source, line: int) -> Iterator[Edit]:
        statement = source.statement_at(line)
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            return
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        value = statement.value
        # A line that assigns None only makes room, and lists that are appended later stay plain.
        if (
            not all(isinstance(target, ast.Attribute) for target in targets)
            or isinstance(value, ast.Constant)
            or max(_levels_written(value), 1) != self.held.levels_to_wrap
        ):
            return
        nn = "nn" if "nn" in _imported(source) else "torch.nn"
        kind = f"{nn}.{'Module' if self.held.holds_layers else 'Parameter'}"
        yield from _wrapped(source, value, kind, is_dict=self.held.container == "dict")
        yield from () if nn == "nn" else _import_torch(source)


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
    # `a, b` would become two arguments.
    opening, closing = ("([", "])") if _is_bare_tuple(source, node) else ("(", ")")
    yield from _around(source, node, f"{kind}{'Dict' if is_dict else 'List'}{opening}", closing)
    for item in _items_written(node) or ():
        if _items_written(item) is not None:
            yield from _wrapped(
                source, item, kind, is_dict=isinstance(item, ast.Dict | ast.DictComp)
            )


def _is_bare_tuple(source: Source, node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple) and source.text[source.start(node)] != "("


def cures_for_model(rule: str, places: tuple[Location, ...], model: ModelIndex) -> list[Cure]:
    """Return the changes that mend a finding about the model's own code."""
    if rule == "expanded":
        return [Cure(clone, at) for at in places[:1]]
    return [
        Cure(_InTorchsContainers(item), at)
        for item in (model.unregistered if rule == "unregistered-layers" else ())
        for at in locations_at(item.location)
        if at in places
    ]
