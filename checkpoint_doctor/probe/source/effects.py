"""What a top-level statement reads, binds and may change, as far as its text shows."""

from __future__ import annotations

import ast
import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
# Calls, by their last name, that change a library's state and so perhaps what a model becomes.
SETS_UP = re.compile(
    r"(set|register|use|enable|disable|patch|add|load_dotenv|chdir|append|insert|extend|update)"
    r"|.*seed"
)
# Calls that use what they are given, and leave its keys and shapes alone.
_ONLY_USES = re.compile(
    r"(print|log|info|debug|warn|write|save|dump|export|plot|show|imshow|summary|sleep|exit|watch"
    r"|train|fit|eval|test|valid|predict|infer|play|run|main|launch|serve|spawn|load_state_dict"
    r"|zero_grad|step|backward|download|makedirs|rmtree)(_|$|uate|ate|fig|loop|ing)"
)


@dataclass
class Effects:
    # The names whose objects it may change, and those that it assigns into.
    changes: set[str] = field(default_factory=set)
    stores: set[str] = field(default_factory=set)
    # The first and last name of each call that is made for its effect alone.
    calls: set[tuple[str, str]] = field(default_factory=set)
    # The names that it passes whole to a call whose result it keeps.
    passes: set[str] = field(default_factory=set)
    # Pairs of a name and another whose parts it may refer to.
    aliases: set[tuple[str, str]] = field(default_factory=set)
    trains: bool = False

    def changed_through(self, aliases: set[tuple[str, str]]) -> set[str]:
        names = self.changes | self.stores
        while more := {whole for part, whole in aliases if part in names} - names:
            names |= more
        return names


def root_of(node: ast.AST) -> str:
    """Return `a` for `a.b[0].c()`, and nothing for the result of calling `a` itself."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred, ast.Call)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            walks = node.func.id in ("enumerate", "zip", "list", "reversed", "vars", "getattr")
            return root_of(node.args[0]) if walks and node.args else ""
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def verb_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _is_main_guard(node: ast.AST) -> bool:
    test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
    return test in ("__name__ == '__main__'", "'__main__' == __name__")


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """Walk what runs when the statement does: no function's body, and no main guard's."""
    yield node
    if isinstance(node, ast.If) and _is_main_guard(node):
        children: list[ast.AST] = list(node.orelse)
    else:
        children = (
            [] if isinstance(node, (*DEFINITIONS, ast.Lambda)) else [*ast.iter_child_nodes(node)]
        )
    for child in children:
        yield from executed(child)


def names_in(code: CodeType, *operations: str, nested: bool) -> set[str]:
    names = {i.argval for i in dis.get_instructions(code) if i.opname in operations}
    inner = (item for item in code.co_consts if nested and isinstance(item, CodeType))
    return names.union(*(names_in(item, *operations, nested=True) for item in inner))


class Analysis:
    """Follows calls into the functions that the same file defines."""

    def __init__(self, tree: ast.Module) -> None:
        self._functions = {n.name: n for n in executed(tree) if isinstance(n, FUNCTIONS)}
        self._known: dict[str, tuple[Effects, bool]] = {}

    def effects_of(self, *statements: ast.AST) -> Effects:
        effects = Effects()
        for node in (node for statement in statements for node in executed(statement)):
            if isinstance(node, (ast.Attribute, ast.Subscript)):
                if not isinstance(node.ctx, ast.Load):
                    effects.stores.add(root_of(node))
            elif isinstance(node, ast.Global):
                effects.stores.update(node.names)
            elif isinstance(node, (ast.Assign, ast.For)):
                _add_aliases(node, effects)
            elif isinstance(node, ast.While):
                endless = isinstance(node.test, ast.Constant)
                effects.trains |= endless and not any(map(_leaves_loop, executed(node)))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self._add_bare_call(node.value, effects)
            if isinstance(node, ast.Call):
                self._add_call(node, effects)
        return effects

    def _add_bare_call(self, call: ast.Call, effects: Effects) -> None:
        root, verb = root_of(call.func), verb_of(call)
        if root not in self._functions and not _ONLY_USES.match(verb):
            effects.calls.add((root, verb))
            effects.changes |= {root, *map(root_of, _arguments(call))}

    def _add_call(self, call: ast.Call, effects: Effects) -> None:
        verb, root = verb_of(call), root_of(call.func)
        effects.trains |= verb == "backward" or (verb == "fit" and "trainer" in root.lower())
        if isinstance(call.func, ast.Name) and verb in self._functions:
            inner, changes_arguments = self._of_function(verb)
            effects.trains |= inner.trains
            effects.changes |= inner.changes
            effects.stores |= inner.stores
            effects.calls |= inner.calls
            if changes_arguments:
                effects.changes.update(map(root_of, _arguments(call)))
        elif not _ONLY_USES.match(verb):
            effects.passes |= {item.id for item in _arguments(call) if isinstance(item, ast.Name)}

    def _of_function(self, name: str) -> tuple[Effects, bool]:
        """Return its effects on the module's names, and whether it may change its arguments."""
        if name not in self._known:
            self._known[name] = Effects(), False
            node = self._functions[name]
            effects = self.effects_of(*node.body)
            everything = [inner for statement in node.body for inner in executed(statement)]
            parameters = {item.arg for item in ast.walk(node.args) if isinstance(item, ast.arg)}
            local = {
                n.id for n in everything if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
            }
            local -= {shared for n in everything if isinstance(n, ast.Global) for shared in n.names}
            changed = effects.changed_through(effects.aliases)
            effects.changes = changed - local - parameters
            effects.stores -= local | parameters
            self._known[name] = effects, not changed.isdisjoint(parameters)
        return self._known[name]


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _leaves_loop(node: ast.AST) -> bool:
    return isinstance(node, (ast.Break, ast.Return))


def _add_aliases(node: ast.Assign | ast.For, effects: Effects) -> None:
    targets, value = (
        ([node.target], node.iter) if isinstance(node, ast.For) else (node.targets, node.value)
    )
    wholes = value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value]
    for target in targets:
        names = [
            n.id for n in ast.walk(target) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
        ]
        effects.aliases |= {(name, root_of(whole)) for name in names for whole in wholes}
