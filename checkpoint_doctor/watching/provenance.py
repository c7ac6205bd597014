"""Follows a value backwards through the source, to the slice, `.T` or call that gave its layout.

It reads the user's files and runs nothing. Where the trail is not plain, it ends.
"""

import ast
import linecache
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.patching.syntax import Function, Source, argument, called, read_source
from checkpoint_doctor.watching.event import is_installed, shown

MAKERS = {
    **dict.fromkeys(("permute", "transpose", "transpose_", "t", "t_", "rearrange"), "permuted"),
    **dict.fromkeys(
        ("swapaxes", "swapdims", "movedim", "moveaxis", "T", "mT", "H", "mH"), "permuted"
    ),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to", "broadcast_tensors"), "expanded"),
    **dict.fromkeys(("meshgrid", "unfold", "as_strided"), "expanded"),
    **dict.fromkeys(("narrow", "select", "chunk", "split", "unbind", "diagonal"), "sliced"),
    "tensor_split": "sliced",
}
# Their result is contiguous, whatever they are given.
_ENDS = frozenset(("contiguous", "reshape", "flatten", "stack", "cat", "repeat", "tensor", "len"))
_MOST_STEPS = 2000

_Found = Iterator[tuple[Location, str, str]]


class Provenance:
    def __init__(self, paths: Iterable[str], stack: Sequence[Sequence[Any]]) -> None:
        self._read, self._defined = cache(read_source), cache(_names_defined_in)
        running = (path for path, _ in stack if not is_installed(path))
        self._paths, self._stack = list(dict.fromkeys([*running, *paths])), stack
        self._visited: set[ast.AST] = set()

    def makers(
        self, methods: Collection[str], kinds: Collection[str]
    ) -> Iterator[tuple[Location, str]]:
        """Start from the receiver of one of these methods, or else from the failing statement."""
        path, line = next((at for at in self._stack if methods or at[0] in self._paths), ("", 0))
        if (source := self._read(path)) is None:
            return
        starts: list[ast.AST] = [call.func for call in source.calls_at(line, *methods) if methods]
        if not methods and (statement := source.statement_at(line)) is not None:
            starts = [
                node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr)
            ]
        for start in starts:
            yield from (
                (at, what) for at, what, kind in self._trace(source, start) if kind in kinds
            )

    def _trace(self, source: Source, node: ast.AST | None) -> _Found:
        if node is None or node in self._visited or len(self._visited) > _MOST_STEPS:
            return
        self._visited.add(node)
        if isinstance(node, ast.Name):
            yield from self._name(source, node)
        elif isinstance(node, ast.Call):
            yield from self._call(source, node)
        elif isinstance(node, ast.Attribute):
            yield from self._attribute(source, node)
        elif isinstance(node, ast.Subscript):
            if _leaves_gaps(node.slice):
                yield Location(shown(source.path), node.slice.lineno), "a slice", "sliced"
            yield from self._trace(source, node.value)
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._trace(source, child)

    def _attribute(self, source: Source, node: ast.Attribute) -> _Found:
        if node.attr in ("T", "mT", "H", "mH"):
            yield Location(shown(source.path), node.end_lineno or 0), f".{node.attr}", "permuted"
        if node.attr in ("shape", "dtype", "device"):
            return
        if getattr(node.value, "id", "") != "self":
            yield from self._trace(source, node.value)
            return
        owner = next((n for n in source.around(node) if isinstance(n, ast.ClassDef)), source.tree)
        for other in ast.walk(owner):
            if isinstance(other, ast.Assign) and ast.unparse(node) in map(
                ast.unparse, other.targets
            ):
                yield from self._trace(source, other.value)
            elif (
                isinstance(other, ast.Call)
                and called(other) == "register_buffer"
                and getattr(argument(other, 0, "name"), "value", None) == node.attr
            ):
                yield from self._trace(source, argument(other, 1, "tensor"))

    def _call(self, source: Source, call: ast.Call) -> _Found:
        name = called(call)
        if name in MAKERS:
            yield Location(shown(source.path), call.func.end_lineno or 0), f"{name}()", MAKERS[name]
        if name in _ENDS or name == "size":
            return
        if name == "DataLoader":
            collate = next((item.value for item in call.keywords if item.arg == "collate_fn"), None)
            inner = ast.walk(collate) if collate else ()
            names = [getattr(n, "attr", None) or getattr(n, "id", "") for n in inner]
            yield from self._trace(source, getattr(collate, "body", None))
            yield from self._results(names or ["__getitem__"])
            return
        yield from self._results([name])
        for operand in (call.func, *call.args[:1]):
            yield from self._trace(source, operand)

    def _results(self, names: Collection[str]) -> _Found:
        """Follow what the user's functions of these names return, or their classes when called."""
        paths = (path for path in self._paths if not self._defined(path).isdisjoint(names))
        for source in filter(None, map(self._read, paths)):
            for node in ast.walk(source.tree):
                if not isinstance(node, ast.FunctionDef):
                    continue
                is_entry = node.name in ("forward", "__call__")
                if (getattr(source.parents[node], "name", "") if is_entry else node.name) in names:
                    for result in ast.walk(node):
                        if isinstance(result, ast.Return | ast.Yield):
                            yield from self._trace(source, result.value)

    def _name(self, source: Source, node: ast.Name) -> _Found:
        scope = source.scope_of(node)
        if bindings := _bindings(source, scope, node):
            for value in bindings:
                yield from self._trace(source, value)
        elif isinstance(scope, Function) and node.id in (names := [a.arg for a in scope.args.args]):
            names = [name for name in names if name != "self"]
            for caller, call in self._callers(source, scope) if node.id in names else ():
                yield from self._trace(caller, argument(call, names.index(node.id), node.id))
        else:
            for value in _bindings(source, source.tree, node, anywhere=True):
                yield from self._trace(source, value)

    def _callers(self, source: Source, scope: Function) -> Iterator[tuple[Source, ast.Call]]:
        """Yield the calls on the user's line that ran this function when the program failed."""
        own = [(path, line) for path, line in self._stack if path in self._paths]
        for (path, line), (outer, outer_line) in pairwise(own):
            caller = self._read(outer)
            if caller and path == source.path and scope.lineno <= line <= (scope.end_lineno or 0):
                calls = caller.calls_at(outer_line)
                named = [call for call in calls if called(call) == getattr(scope, "name", "")]
                yield from ((caller, call) for call in named or calls)
                return


def _names_defined_in(path: str) -> set[str]:
    """A project may have a thousand modules, and parsing them all would take seconds."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read()
    except OSError:
        text = "".join(linecache.getlines(path))
    return set(re.findall(r"(?:def|class) +(\w+)", text))


def _bindings(
    source: Source, scope: ast.AST, use: ast.Name, anywhere: bool = False
) -> list[ast.expr]:
    """Return the values that a name may have: the latest first, back to one that is certain."""
    found, holders = [], set(source.around(use))
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and node.id == use.id and isinstance(node.ctx, ast.Store):
            binder = next(n for n in source.around(node) if not isinstance(n, ast.Tuple | ast.List))
            value = getattr(binder, "iter", None) or getattr(binder, "value", None)
            if (
                value is None
                or source.scope_of(node) is not scope
                or isinstance(binder, ast.AugAssign)
            ):
                continue
            targets = source.parents[node]
            if isinstance(value, ast.Tuple) and len(getattr(targets, "elts", ())) == len(
                value.elts
            ):
                value = value.elts[targets.elts.index(node)]  # type: ignore[attr-defined]
            is_inside = isinstance(binder, ast.comprehension) and source.parents[binder] in holders
            if anywhere or is_inside or source.span(value)[1] <= source.span(use)[0]:
                is_certain = binder in holders or source.parents[binder] in holders
                found.append((source.span(value)[1], value, is_certain))
    found.sort(key=lambda binding: binding[0], reverse=True)
    last = next((number for number, binding in enumerate(found) if binding[2]), len(found))
    return [value for _, value, _ in found[: last + 1]]


def _leaves_gaps(index: ast.expr) -> bool:
    """Indexing the first dimension alone, without a step, keeps a tensor contiguous."""
    first, *others = index.elts if isinstance(index, ast.Tuple) and index.elts else [index]
    narrowing = (n for n in others if ast.unparse(n) not in (":", "...", "None"))
    return any(narrowing) or (isinstance(first, ast.Slice) and first.step is not None)
