"""Finds what in a file could be the model, for a `--model` that names no attribute."""

from __future__ import annotations

import ast
import inspect
from types import ModuleType

from torch import nn

from .effects import FUNCTIONS, Analysis, executed, root_of, verb_of
from .stand_ins import package_behind

_CONTAINERS = ("Sequential", "ModuleDict", "ModuleList")


def candidate_names(tree: ast.Module) -> list[str]:
    """Return classes, factories and instances; first those that no other is built from."""
    nodes = list(executed(tree))
    found: dict[str, ast.AST] = {
        n.name: n for n in nodes if isinstance(n, ast.ClassDef) and n.bases
    }
    analysis = Analysis(tree)

    def makes_one(value: ast.AST | None) -> bool:
        if not isinstance(value, ast.Call):
            return False
        return verb_of(value) in (*found, *_CONTAINERS) or root_of(value.func) == "nn"

    for node in nodes:
        if isinstance(node, FUNCTIONS):
            # Only a function that plainly returns a model is called: another might start training.
            inner = [part for statement in node.body for part in executed(statement)]
            made = {_target(n) for n in inner if isinstance(n, ast.Assign) and makes_one(n.value)}
            results = [n.value for n in inner if isinstance(n, ast.Return)]
            returns_one = any(makes_one(r) or getattr(r, "id", None) in made for r in results)
            if returns_one and not analysis.effects_of(*node.body).trains:
                found[node.name] = node
        elif isinstance(node, ast.Assign) and _is_container(node.value) and _target(node):
            found[_target(node)] = node
    classes = {name: node for name, node in found.items() if isinstance(node, ast.ClassDef)}
    used = {
        part.id
        for name, node in classes.items()
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and part.id != name
    }
    latest_first = list(reversed(found))
    return sorted(latest_first, key=lambda name: (name in used, name not in classes))


def _is_container(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and verb_of(value) in _CONTAINERS


def _target(node: ast.Assign) -> str:
    return str(getattr(node.targets[0], "id", ""))


def candidates_in(module: ModuleType, names: list[str]) -> list[str]:
    def is_model(value: object) -> bool:
        if inspect.isclass(value):
            return issubclass(value, nn.Module) or package_behind(value) is not None
        return callable(value)

    return [name for name in names if is_model(getattr(module, name, None))]
