"""What import-linter's layers do not check: cycles among files, and classes of one name."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support import ROOT


@pytest.fixture(scope="module")
def modules():
    """Each module's package and syntax tree, by its name."""
    found = {}
    for path in (ROOT / "checkpoint_doctor").rglob("*.py"):
        package = ".".join(path.parent.relative_to(ROOT).parts)
        name = package if path.stem == "__init__" else f"{package}.{path.stem}"
        found[name] = package, ast.parse(path.read_bytes())
    return found


def imported_by(package, tree, modules):
    """Imports inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            inner = (f"{source}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else source for name in inner)


def test_no_files_import_each_other_in_a_cycle(modules):
    graph = {name: set(imported_by(*own, modules)) for name, own in modules.items()}
    assert "checkpoint_doctor.core.index" in graph["checkpoint_doctor.core.listing"]
    TopologicalSorter(graph).prepare()


def test_no_two_public_classes_have_one_name(modules):
    homes = defaultdict(list)
    for name, (_, tree) in modules.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(name)
    assert homes["Checkpoint"] == ["checkpoint_doctor.core.index"]
    assert {name: own for name, own in homes.items() if len(own) > 1} == {}
