"""A source file with its syntax tree, and what can be asked about one of its lines."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    tree: ast.Module

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.text.encode().splitlines()

    @cached_property
    def imported(self) -> set[str]:
        """The names that the whole file can use: a function's own imports do not count."""
        aliases = (alias for node, alias in self.imports if self.scope_of(node) is self.tree)
        return {alias.asname or alias.name.partition(".")[0] for alias in aliases}

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]

    @cached_property
    def imports(self) -> list[tuple[ast.stmt, ast.alias]]:
        found = (n for n in ast.walk(self.tree) if isinstance(n, ast.Import | ast.ImportFrom))
        return [(node, alias) for node in found for alias in node.names]

    @cached_property
    def assignments(self) -> dict[ast.AST, list[tuple[str, ast.expr]]]:
        """What the file, and each function and class, assigns; with parameters' defaults."""
        found: dict[ast.AST, list[tuple[str, ast.expr]]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.arguments):
                pairs = zip(reversed(node.args), reversed(node.defaults), strict=False)
                found.setdefault(self.parents[node], []).extend((a.arg, v) for a, v in pairs)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                scopes = (n for n in self.around(node) if isinstance(n, Function | ast.ClassDef))
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                in_scope = found.setdefault(next(scopes, self.tree), [])
                in_scope += [(ast.unparse(target), node.value) for target in targets]
        return found

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def span(self, node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return where a node starts and ends. `ast` counts columns in bytes, not characters."""

        def place(line: int, column_bytes: int) -> tuple[int, int]:
            return line, len(self._lines[line - 1][:column_bytes].decode())

        end = place(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return place(node.lineno, node.col_offset), end

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that hold this one, the innermost first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def scope_of(self, node: ast.AST) -> Function | ast.Module:
        return next((n for n in self.around(node) if isinstance(n, Function)), self.tree)

    def calls_at(self, line: int, *names: str) -> list[ast.Call]:
        """Python blames the line of a method's name; before 3.11, the first line of its call."""
        calls = [call for call in self.calls if covers(call, line)]
        calls = [call for call in calls if not names or called(call) in names]
        return [call for call in calls if call.func.end_lineno == line] or calls

    def statement_at(self, line: int) -> ast.stmt | None:
        found = [n for n in ast.walk(self.tree) if isinstance(n, ast.stmt) and covers(n, line)]
        return found[-1] if found else None


def covers(node: ast.expr | ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def called(call: ast.Call) -> str:
    function = call.func
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def argument(call: ast.Call, position: int, *keywords: str) -> ast.expr | None:
    given = call.args[: position + 1]
    if position < len(given) and not any(isinstance(item, ast.Starred) for item in given):
        return given[position]
    return next((item.value for item in call.keywords if item.arg in keywords), None)


def parse_quietly(text: str) -> ast.Module:
    """Python warns of things like an unknown escape in a string, which are not our concern."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def read_source(path: str) -> Source | None:
    """Return None for what cannot be read or parsed. A notebook's cell is known to linecache."""
    try:
        linecache.checkcache(path)
        text = "".join(linecache.getlines(path))
        return Source(path, text, parse_quietly(text)) if text else None
    except (SyntaxError, ValueError, RecursionError):
        return None
