"""Picks the top-level statements of a script that a model's definition needs."""

from __future__ import annotations
import __future__

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

from .effects import DEFINITIONS, SETS_UP, Analysis, Effects, executed, names_in, verb_of

_IMPORTS = (ast.Import, ast.ImportFrom)
_ONLY_TALKS = ("print", "write", "info", "warn", "warning", "filterwarnings", "basicConfig")
# Assignments that show a file to be a script.
_SCRIPTS_CALL = ("parse_args", "DataLoader", "read_csv", "load_dataset", "input")


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    code: CodeType
    effects: Effects

    @cached_property
    def binds(self) -> set[str]:
        stored = (
            n for n in executed(self.node) if isinstance(n, (ast.Name, ast.alias, *DEFINITIONS))
        )
        return {name for name in map(_bound_name, stored) if name}

    @cached_property
    def reads(self) -> set[str]:
        return names_in(self.code, "LOAD_NAME", "LOAD_GLOBAL", nested=True)

    @cached_property
    def only_defines(self) -> bool:
        """True also of imports within `try` or `if`."""
        nodes = list(executed(self.node))
        imports = any(isinstance(node, _IMPORTS) for node in nodes)
        return isinstance(self.node, DEFINITIONS) or (imports and not self.effects.trains)


def _bound_name(node: ast.AST) -> str:
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    return str(getattr(node, "asname", None) or getattr(node, "name", "")).partition(".")[0]


def statements_of(tree: ast.Module, path: str) -> list[Statement]:
    analysis, flags, statements = Analysis(tree), 0, []
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            for alias in node.names:
                flags |= getattr(__future__, alias.name).compiler_flag
        code = compile(ast.Module([node], []), path, "exec", flags, dont_inherit=True)
        statements.append(Statement(node, code, analysis.effects_of(node)))
    return statements


def is_script(statements: list[Statement]) -> bool:
    """Tell whether importing the file would do more than define things."""

    def works(node: ast.AST) -> bool:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return not SETS_UP.match(verb := verb_of(node.value)) and verb not in _ONLY_TALKS
        if isinstance(node, ast.Call):
            return verb_of(node) in _SCRIPTS_CALL or any(k.arg == "download" for k in node.keywords)
        return isinstance(node, ast.While)

    return any(s.effects.trains or any(map(works, executed(s.node))) for s in statements)


def needed_by(
    wanted: set[str], statements: list[Statement], is_own_module: Callable[[str], bool]
) -> set[Statement]:
    """Return all that binds or may change the wanted names, or the names that those read."""
    modules = _imported_modules(statements)
    defined = {s.node.name for s in statements if isinstance(s.node, DEFINITIONS)}
    aliases = {pair for s in statements for pair in s.effects.aliases}
    aliases = {(part, whole) for part, whole in aliases if whole not in {*modules, *defined}}
    changed = {s: s.effects.changed_through(aliases) - set(modules) for s in statements}
    names, needed = set(wanted), set[Statement]()

    def matters(statement: Statement) -> bool:
        effects = statement.effects
        if effects.trains:
            return not wanted.isdisjoint(statement.binds | effects.stores)
        if (statement.binds | changed[statement]) & names or effects.passes & (wanted - defined):
            return True
        return not effects.stores.isdisjoint(modules) or any(
            root in modules and (SETS_UP.match(verb) or is_own_module(modules[root]))
            for root, verb in effects.calls
        )

    while more := [s for s in statements if s not in needed and matters(s)]:
        needed.update(more)
        names.update(*(statement.reads for statement in more))
    return needed


def _imported_modules(statements: list[Statement]) -> dict[str, str]:
    """Return, for each imported name, the top-level module that it comes from."""
    return {
        _bound_name(alias): _top_module(node, alias)
        for statement in statements
        for node in executed(statement.node)
        if isinstance(node, _IMPORTS)
        for alias in node.names
    }


def _top_module(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.Import):
        return alias.name.partition(".")[0]
    return "." if node.level else (node.module or "").partition(".")[0]
