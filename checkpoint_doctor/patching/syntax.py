"""A source file with its syntax tree, and what can be asked about one of its lines."""

import ast
import io
import linecache
import re
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    encoding: str
    tree: ast.Module

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", self.text))]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def start_of_line(self, line: int) -> int:
        return self._line_starts[line - 1]

    def _offset(self, line: int, column_bytes: int) -> int:
        start = self.start_of_line(line)
        return start + len(self.text[start : start + column_bytes].encode()[:column_bytes].decode())

    def start(self, node: ast.expr | ast.stmt) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.stmt) -> int:
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that hold this one, the innermost first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def scope_of(self, node: ast.AST) -> Function | ast.Module:
        return next((n for n in self.around(node) if isinstance(n, Function)), self.tree)

    def calls_at(self, line: int, *names: str) -> list[ast.Call]:
        """Python blames the line of a method's name; before 3.11, the first line of its call."""
        calls = [n for n in ast.walk(self.tree) if isinstance(n, ast.Call) and covers(n, line)]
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
        try:
            with open(path, "rb") as file:
                data = file.read()
        except OSError:
            data = "".join(linecache.getlines(path)).encode()
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding)
        return Source(path, text, encoding, parse_quietly(text)) if text else None
    except (SyntaxError, ValueError, RecursionError):
        return None
