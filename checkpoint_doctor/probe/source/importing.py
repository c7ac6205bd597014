"""Imports the code that `--model` names, as its repository has it."""

from __future__ import annotations

import argparse
import ast
import builtins
import glob
import importlib
import importlib.util
import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any
from unittest import mock

from ..failures import NeedsPackage, Refusal
from ..places import is_users
from .candidates import candidate_names
from .effects import DEFINITIONS
from .imports import Imports, roots_for
from .notebook import notebook_code
from .script import SourceScript

# Only a file with one of these is parsed, to see whether importing it would train.
_TRAINING_CALLS = (".backward(", ".fit(")


class ImportedSource:
    """The imported code. As a finder in `sys.meta_path`, it gives scripts to a `SourceScript`."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec, self._path = spec, os.path.realpath(spec["target"])
        self._name = spec["target"] if spec["kind"] == "module" else ""
        self._imports = Imports(roots_for(self._path))
        self._scripts: list[SourceScript] = []
        # Where no attribute is named: what the file defines that may be a model.
        self.candidates: list[str] = []
        sys.argv = [spec["target"]]
        with self.running():
            self.module = self._import_module() if self._name else self._import_file()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surround all that runs the user's code. An error is traced back to its first cause."""
        self._imports.asked.clear()
        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(builtins, "__import__", self._imports))
            stack.enter_context(_lenient_command_line())
            sys.meta_path.insert(0, self)
            stack.callback(sys.meta_path.remove, self)
            try:
                yield
            except Exception as error:
                if (cause := self._cause_of(error)) is not None:
                    raise cause from None
                raise

    def _cause_of(self, error: BaseException) -> BaseException | None:
        imports = self._imports
        for script in self._scripts:
            if (cause := script.cause_of(error)) is not None:
                return cause
        if isinstance(error, NameError) and imports.starred:
            return NeedsPackage(imports.starred[0])
        if isinstance(error, TypeError) and imports.asked:
            return NeedsPackage(imports.asked[-1])
        if "StandIn" in str(error):
            named = re.search(r"StandIn for (\w+)", str(error))
            return NeedsPackage(named[1] if named else " or ".join(imports.absent))
        return None

    def why_unbound(self, name: str, or_any: bool) -> BaseException | None:
        failures = [error for script in self._scripts for _, error in script.failures]
        causes = (script.failure_binding(name) for script in self._scripts)
        cause = next(filter(None, causes), failures[0] if failures and or_any else None)
        return cause and (self._cause_of(cause) or cause)

    @property
    def file(self) -> str | None:
        """The module's file, if it is the person's own."""
        return _file_of(self.module)

    def looked_up(self) -> list[str]:
        """Return the attributes and texts in that file: the fields of a config are among them."""
        if self.file is None or not self.file.lower().endswith((".py", ".ipynb")):
            return []
        nodes = list(ast.walk(ast.parse(_code_of(self.file))))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        texts = (value for value in constants if isinstance(value, str))
        words = {word for text in texts for word in text.split(".") if word.isidentifier()}
        return sorted(attributes | words)

    def definition(self, reference: str) -> Any:
        """Return a class or function from the model's folder or torch.nn, and nowhere else.

        A reference may come from a config, which must not be able to name any code that it likes.
        """
        place, _, name = str(reference).partition(":")
        path = os.path.join(os.path.dirname(self.file or ""), place)
        module: Any = None
        if place in ("torch.nn", "torch.nn.functional"):
            module = sys.modules[place]
        elif self.file and re.fullmatch(r"[\w-]+\.py", place) and os.path.isfile(path):
            loaded = (m for m in list(sys.modules.values()) if _file_of(m) == path)
            module = next(loaded, None) or self._import_sibling(path)
        found = getattr(module, name, None)
        # A file has also what it imports, such as `os.system`.
        home = sys.modules.get(getattr(found, "__module__", None) or "")
        if not callable(found) or (place.endswith(".py") and home is not module):
            raise Refusal(
                f"`{reference}` names nothing. Give `file.py:Name`, for a class or function that "
                "is defined in the model's folder; or `torch.nn:Name`."
            )
        return found

    def _import_sibling(self, path: str) -> ModuleType:
        """It gets a package even if the model's file has none, for its relative imports."""
        folder, file = os.path.split(path)
        package = self._name.rpartition(".")[0] or "_model_folder"
        if package not in sys.modules:
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [folder]
        return importlib.import_module(f"{package}.{file[:-3]}")

    @property
    def has_stand_ins(self) -> bool:
        return bool(self._imports.absent)

    def notes(self) -> list[str]:
        notes = [note for script in self._scripts for note in script.notes()]
        if absent := ", ".join(self._imports.absent):
            notes.append(
                f"Not installed, and stood in for, since no layer comes from it: {absent}."
            )
        return notes

    def _import_module(self) -> ModuleType:
        sys.path.insert(0, os.getcwd())
        source_root = os.path.join(os.getcwd(), "src")
        if os.path.isdir(source_root):
            sys.path.append(source_root)
        return importlib.import_module(self._name)

    def _import_file(self) -> ModuleType:
        folder, file = os.path.split(self._path)
        root = folder
        for _ in range(_package_depth(self._path)):
            root = os.path.dirname(root)
        sys.path[:0] = dict.fromkeys((root, folder))
        sys.path.append(os.getcwd())
        parts = [*os.path.relpath(folder, root).split(os.sep)] if root != folder else []
        parts = [part.replace(".", "_") for part in (*parts, os.path.splitext(file)[0])]
        # Never `__main__`, which would start the file's training; never a module that is in use.
        parts[0] = f"_model_{parts[0]}" if parts[0] in sys.modules else parts[0]
        parts = parts[:-1] if len(parts) > 1 and parts[-1] == "__init__" else parts
        self._name = ".".join(parts)
        places = os.path.relpath(self._path, root).split(os.sep)
        for depth in range(1, len(parts)):
            self._load(".".join(parts[:depth]), os.path.join(root, *places[:depth], "__init__.py"))
        return self._load(self._name, self._path)

    def _load(self, name: str, path: str) -> ModuleType:
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(
                name, path, loader=_Loader(name, path, self)
            )
            assert spec is not None and spec.loader is not None
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            parent, _, leaf = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], leaf, module)
            if os.path.exists(path):
                spec.loader.exec_module(module)
        return sys.modules[name]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in sys.builtin_module_names or (
            path and not is_users(f"{next(iter(path))}{os.sep}")
        ):
            return None
        spec = PathFinder.find_spec(name, path)
        if (
            spec is None
            or type(spec.loader) is not SourceFileLoader
            or not is_users(spec.loader.path)
        ):
            return None
        spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def script_for(self, name: str, path: str) -> SourceScript | None:
        """Return None for an ordinary module, which is imported as usual."""
        is_target, is_parent = name == self._name, self._name.startswith(f"{name}.")
        text = _code_of(path)
        if not is_target and not is_parent and not any(call in text for call in _TRAINING_CALLS):
            return None
        tree = ast.parse(text, path)
        wanted = {node.name for node in tree.body if isinstance(node, DEFINITIONS)}
        if is_target and self._spec["attribute"]:
            wanted = {self._spec["attribute"].partition(".")[0]}
        elif is_target:
            self.candidates = candidate_names(tree)
            wanted = set(self.candidates)
        else:
            # Its importers may want any of its constants.
            plain = [n for n in tree.body if isinstance(n, ast.Assign) and _is_constant(n.value)]
            wanted |= {getattr(node.targets[0], "id", "") for node in plain} - {""}
        script = SourceScript(tree, path, wanted, self._imports.is_own_module)
        if not is_target and not is_parent and not script.trains:
            return None
        self._scripts.append(script)
        return script


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: ImportedSource) -> None:
        super().__init__(name, path)
        self._source = source

    def exec_module(self, module: ModuleType) -> None:
        script = self._source.script_for(self.name, self.path)
        if script is None:
            super().exec_module(module)
        else:
            script.run(vars(module))


def _file_of(module: object) -> str | None:
    path = getattr(module, "__dict__", {}).get("__file__")
    return os.path.realpath(path) if isinstance(path, str) and is_users(path) else None


def _is_constant(value: ast.expr) -> bool:
    calls = [ast.unparse(node.func) for node in ast.walk(value) if isinstance(node, ast.Call)]
    return all(call.endswith(("device", "is_available", "parse_args")) for call in calls)


def _code_of(path: str) -> str:
    if path.lower().endswith(".ipynb"):
        text = notebook_code(path)
        linecache.cache[path] = (len(text), None, text.splitlines(True), path)
        return text
    with open(path, "rb") as file:
        return importlib.util.decode_source(file.read())


def _package_depth(path: str) -> int:
    """Count the folders above a file that are part of its module's name."""
    folder = os.path.dirname(path)
    imports = [
        n for n in ast.walk(ast.parse(_code_of(path), path)) if isinstance(n, ast.ImportFrom)
    ]
    depth = max((node.level for node in imports), default=0) or int(_is_shadowed(folder))
    above = os.path.normpath(os.path.join(folder, *[os.pardir] * depth))
    while depth and os.path.exists(os.path.join(above, "__init__.py")):
        depth, above = depth + 1, os.path.dirname(above)
    return depth


def _is_shadowed(folder: str) -> bool:
    """In model/, `from model.parts import ...` means the folder, not the model.py within it."""
    name = os.path.basename(folder)
    if not os.path.exists(os.path.join(folder, f"{name}.py")):
        return False
    files = glob.glob(os.path.join(glob.escape(folder), "*.py"))
    siblings = {os.path.basename(file)[:-3] for file in files}
    return any(_imports_submodule(file, name, siblings) for file in files)


def _imports_submodule(file: str, package: str, modules: set[str]) -> bool:
    nodes: list[ast.AST] = []
    with suppress(OSError, SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse(_code_of(file))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
            names += [f"{node.module}.{a.name}" for a in node.names if a.name in modules]
    return any(name.startswith(f"{package}.") for name in names)


def _lenient_command_line() -> Any:
    """A script gets its parser's defaults, and None for each argument that has none."""
    parse = argparse.ArgumentParser.parse_known_args

    def parse_known_args(parser: Any, *rest: Any, **more: Any) -> Any:
        for part in (*parser._actions, *parser._mutually_exclusive_groups):
            part.required = False
        return parse(parser, *rest, **more)

    return mock.patch.object(argparse.ArgumentParser, "parse_known_args", parse_known_args)
