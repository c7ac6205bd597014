"""An edit to Python source as plain data."""

import ast
import os
from dataclasses import dataclass
from pathlib import Path

from checkpoint_doctor.project.syntax import Source

# Stands in a template for the code that is there now.
OLD = "__OLD__"
# Where that is a method's call, for what the method is called on.
RECEIVER = "__RECEIVER__"
# `__EXTENDED__(name=1)` is the call that is there now, with this further argument.
EXTENDED = "__EXTENDED__"
# The first and the last place of a node, each as a line and a column in characters.
Span = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Edit:
    """Replaces an expression by another, or a statement by one or more."""

    path: str
    span: Span
    template: str
    is_statement: bool = False


def is_editable(path: str) -> bool:
    """Only the person's own files are edited, below the working folder."""
    real = Path(os.path.realpath(path))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(real.parts)
    return real.is_relative_to(os.path.realpath(os.getcwd())) and not is_installed


def replace(source: Source, node: ast.expr | ast.stmt, template: str) -> Edit:
    return Edit(source.path, source.span(node), template, isinstance(node, ast.stmt))


def imports(
    source: Source, name: str, statement: str | None = None, after: ast.stmt | None = None
) -> list[Edit]:
    """Return the edit that lets the whole file use a name, unless it can already."""
    if name in source.imported:
        return []
    if after is not None:
        return [replace(source, after, f"{OLD}\n{statement}")]
    # The docstring and the `__future__` imports must come first.
    body = source.tree.body[ast.get_docstring(source.tree) is not None :]
    first = next(node for node in body if getattr(node, "module", "") != "__future__")
    return [replace(source, first, f"{statement or f'import {name}'}\n{OLD}")]
