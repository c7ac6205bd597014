"""Works out the values that an expression may have, from the project's source alone.

A name that is assigned in several branches has several values. An expression that cannot be
worked out has none. Classes and functions come out as the references that `--model-args` takes.
"""

import ast
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from checkpoint_doctor.project.calls import bound, parameters_of
from checkpoint_doctor.project.syntax import Source, called, read_source

# The usual names of a variable, parameter, class or file that holds settings.
SETTINGS = re.compile(r"(?i)cfg|conf|arg|opt(?!im)|param|setting|default|^(hps?|h)$")
USE, CALL = "$use", "$call"

_MAPPINGS = re.compile(r"(?i)dict$|namespace$|^CN$|cfgnode$|munch$|hparams$")
_SAME_OBJECT = ("to", "cuda", "cpu", "eval", "train", "copy", "clone")
_SAME_VALUE = ("vars", "list", "tuple", "deepcopy")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
_MOST_VALUES, _MOST_STEPS, _DEEPEST = 12, 20_000, 40
_LARGEST_PRODUCT = 1 << 22
# For an argument of a part that cannot be worked out. The search moves it.
_SOME_SIZE = 8


class Evaluator:
    """`paths` are the project's Python files. Only definitions in the folder `home` are named."""

    def __init__(self, paths: Sequence[str], home: str) -> None:
        self._paths, self._home, self._read = paths, home, cache(read_source)
        self._config: dict[str, Any] | None = None
        self._in_progress: list[ast.AST] = []
        self._steps_left = 0

    def arguments(
        self, source: Source, call: ast.Call, names: Sequence[str], config: dict[str, Any] | None
    ) -> list[dict[str, Any]]:
        """`config` stands for the object of settings that the program gets as it runs."""
        self._config, self._steps_left = config, _MOST_STEPS
        return self._keywords(source, call, names)

    def settings_in(self, source: Source) -> dict[str, Any]:
        """Return what a file defines that holds settings, and the defaults of its command line."""
        self._config, self._steps_left = None, _MOST_STEPS
        names = [target for target, _ in source.assignments.get(source.tree, ())]
        names += [getattr(node, "name", "") for node in source.tree.body]
        if not is_for_settings(source.path):
            names = list(filter(SETTINGS.search, names))
        named = (name for name in dict.fromkeys(names) if name.isidentifier())
        found = ((n, v) for n in named for v in self._named(source, source.tree, n)[:1])
        options = self._options(source)
        return {n: v for n, v in found if not isinstance(v, Source) and v != options} | options

    def callee(self, source: Source, call: ast.Call) -> str | None:
        """Return the reference to what is called, if that is in the folder `home`."""
        self._config, self._steps_left = None, _MOST_STEPS
        found = (
            value.get(USE) for value in self._eval(source, call.func) if isinstance(value, dict)
        )
        return next(found, None)

    def _eval(self, source: Source, node: ast.AST) -> list[Any]:
        self._steps_left -= 1
        if self._steps_left < 0 or node in self._in_progress or len(self._in_progress) > _DEEPEST:
            return []
        self._in_progress.append(node)
        try:
            return list(islice(self._values(source, node), _MOST_VALUES))
        finally:
            self._in_progress.pop()

    def _values(self, source: Source, node: ast.AST) -> Iterable[Any]:
        match node:
            case ast.Constant(None | bool() | int() | float() | str() as value):
                return [value]
            case ast.List(items) | ast.Tuple(items):
                return map(list, product(*(self._eval(source, item) for item in items)))
            case ast.Dict(keys, items):
                names = (key and getattr(key, "value", "?") for key in keys)
                return self._record(source, zip(names, items, strict=True))
            case ast.UnaryOp(ast.USub(), inner):
                return _computed(operator.mul, [-1], self._eval(source, inner))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                both = self._eval(source, left), self._eval(source, right)
                return _computed(_ARITHMETIC[type(sign)], *both)
            case ast.IfExp(_, one, other):
                return [*self._eval(source, one), *self._eval(source, other)]
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._variable(source, node)
            case ast.Call():
                return self._result(source, node)
        return []

    def _variable(
        self, source: Source, node: ast.Name | ast.Attribute | ast.Subscript
    ) -> list[Any]:
        text, scope = ast.unparse(node), source.scope_of(node)
        bare = text.removeprefix("self.")
        if self._config is not None and bare.isidentifier() and SETTINGS.search(bare):
            return [self._config, *self._named(source, scope, text)]
        if (found := self._named(source, scope, text)) or isinstance(node, ast.Name):
            return found
        keys = [node.attr] if isinstance(node, ast.Attribute) else self._eval(source, node.slice)
        return [v for holder in self._eval(source, node.value) for v in self._within(holder, keys)]

    def _within(self, holder: Any, keys: list[Any]) -> list[Any]:
        if isinstance(holder, Source):
            return [v for key in keys for v in self._named(holder, holder.tree, str(key))]
        if isinstance(holder, dict) and USE in holder:
            inner = (f"{holder[USE].replace(':', '.')}:{key}" for key in keys)
            return [{USE: name} for name in inner if holder[USE].startswith("torch")]
        items = dict(enumerate(holder)) if isinstance(holder, list) else holder
        if not isinstance(items, dict):
            return []
        # A table of variants is looked up by an option, which may have any value.
        is_table = len(items) > 1 and all(isinstance(item, dict) for item in items.values())
        known = [items[key] for key in keys if isinstance(key, str | int) and key in items]
        return known if keys or not is_table else list(items.values())

    def _named(self, source: Source, scope: ast.AST, name: str) -> list[Any]:
        """Look in the scope, and then in the file. An attribute of `self` may be set anywhere."""
        scopes = source.assignments if name.startswith("self.") else (scope, source.tree)
        for searched in scopes:
            pairs = source.assignments.get(searched, [])
            assigned = [value for target, value in pairs if target == name]
            if values := [value for node in assigned for value in self._eval(source, node)]:
                return [self._amended(source, value, name, pairs) for value in values]
            if assigned:
                return []
        for node in source.tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                return self._definition(source, node)
        return self._imported(source, name) if name.isidentifier() else []

    def _amended(
        self, source: Source, value: Any, name: str, pairs: list[tuple[str, ast.expr]]
    ) -> Any:
        """Apply the likes of `cfg.model.width = 8`."""
        for target, item in pairs if isinstance(value, dict) and CALL not in value else ():
            first, *fields = re.findall(r"\w+", target) or [""]
            for new in self._eval(source, item)[:1] if first == name and fields else ():
                value = _with(value, fields, new)
        return value

    def _definition(self, source: Source, node: ast.ClassDef | ast.FunctionDef) -> list[Any]:
        if isinstance(node, ast.ClassDef) and _holds_settings(node):
            scopes = (node, *node.body)
            pairs = [pair for scope in scopes for pair in source.assignments.get(scope, ())]
            names = (target.removeprefix("self.") for target, _ in pairs)
            return self._record(source, zip(names, (v for _, v in pairs), strict=True))[:1]
        if isinstance(node, ast.FunctionDef) and SETTINGS.search(node.name):
            results = (n.value for n in ast.walk(node) if isinstance(n, ast.Return) and n.value)
            return [value for result in results for value in self._eval(source, result)]
        folder, file = os.path.split(source.path)
        return [{USE: f"{file}:{node.name}"}] if folder == self._home else []

    def _imported(self, source: Source, name: str) -> list[Any]:
        for node, alias in source.imports:
            if node in self._in_progress or name != (alias.asname or alias.name) != "*":
                continue
            module = getattr(node, "module", alias.name) or ""
            is_from = isinstance(node, ast.ImportFrom)
            wanted = name if alias.name == "*" else alias.name
            if module.partition(".")[0] == "torch" and alias.name != "*":
                return [{USE: f"{module}:{wanted}" if is_from else module}]
            if is_from and (home := self._module(source, module)):
                self._in_progress.append(node)
                found = self._named(home, home.tree, wanted)
                self._in_progress.pop()
                if found:
                    return found
            if whole := self._module(source, f"{module}.{wanted}" if is_from else module):
                return [whole]
        return []

    def _module(self, importer: Source, name: str) -> Source | None:
        """Projects change `sys.path` as they like, so take the nearest file with such a path."""
        stem = os.sep + name.strip(".").replace(".", os.sep)
        endings = (f"{stem}.py", os.path.join(stem, "__init__.py"))
        found = [path for path in self._paths if path.endswith(endings) and path != importer.path]
        found.sort(key=lambda path: -len(os.path.commonpath((path, importer.path))))
        return self._read(found[0]) if found else None

    def _result(self, source: Source, call: ast.Call) -> list[Any]:
        name, first = called(call), call.args[:1]
        if name.startswith("parse") and (options := self._options(source)):
            return [options]
        if name in _SAME_OBJECT and isinstance(call.func, ast.Attribute):
            return self._eval(source, call.func.value)
        if first and (name in _SAME_VALUE or _MAPPINGS.search(name)):
            return self._eval(source, first[0])
        if _MAPPINGS.search(name):
            return self._keywords(source, call, ())
        for function in self._eval(source, call.func)[:1]:
            if not isinstance(function, dict):
                break
            # A class or function of settings comes as the settings themselves.
            if USE not in function:
                return [function | given for given in self._keywords(source, call, ())]
            if not re.match(r"torch\.nn:|.*\.py:", function[USE]):
                break
            names = self._parameters(function[USE], len(call.args))
            unknown = dict.fromkeys(bound(call, names), _SOME_SIZE)
            parts = self._keywords(source, call, names)
            return [{CALL: function[USE]} | unknown | given for given in parts]
        return []

    def _parameters(self, reference: str, count: int) -> list[str]:
        """Where the names are not known, the positions serve."""
        file, _, name = reference.partition(":")
        home = self._read(os.path.join(self._home, file)) if file.endswith(".py") else None
        nodes = home.tree.body if home else []
        names = next((parameters_of(n) for n in nodes if getattr(n, "name", "") == name), [])
        return names if len(names) >= count else list(map(str, range(count)))

    def _keywords(self, source: Source, call: ast.Call, names: Sequence[str]) -> list[Any]:
        spread = [(None, item.value) for item in call.keywords if item.arg is None]
        return self._record(source, [*bound(call, names).items(), *spread])

    def _record(self, source: Source, fields: Iterable[tuple[Any, ast.expr]]) -> list[Any]:
        """A field without a name is spread, as by `**`. One without a value is left out."""
        records: list[dict[str, Any]] = [{}]
        for name, node in fields:
            values = [v for v in self._eval(source, node) if not isinstance(v, Source)]
            parts = [{name: v} if name else v for v in values if name or isinstance(v, dict)]
            combined = (record | part for record in records for part in parts or [{}])
            records = list(islice(combined, _MOST_VALUES))
        return records

    def _options(self, source: Source) -> dict[str, Any]:
        options = {}
        for call in source.calls if "add_argument" in source.text else ():
            flags = [str(getattr(flag, "value", "")) for flag in call.args]
            if called(call) == "add_argument" and flags:
                given = self._keywords(source, call, ())[0]
                name = given.get("dest", max(flags, key=len).lstrip("-").replace("-", "_"))
                unset = {"store_true": False, "store_false": True}.get(str(given.get("action")))
                if not given.get("required"):
                    options[str(name)] = given.get("default", unset)
        return options


def is_for_settings(path: str) -> bool:
    return bool(SETTINGS.search(os.path.join(*Path(path).parts[-2:])))


def _holds_settings(node: ast.ClassDef) -> bool:
    methods = [getattr(member, "name", "") for member in node.body]
    return bool(SETTINGS.search(node.name)) and "forward" not in methods


def _computed(operation: Callable[[Any, Any], Any], *sides: list[Any]) -> Iterator[Any]:
    for both in product(*sides):
        with suppress(TypeError, ArithmeticError):
            sizes = [len(side) if isinstance(side, list | str) else abs(side) for side in both]
            if sizes[0] * sizes[1] <= _LARGEST_PRODUCT:
                yield operation(*both)


def _with(record: Mapping[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    inner = record.get(path[0])
    new = _with(inner if isinstance(inner, dict) else {}, path[1:], value) if path[1:] else value
    return {**record, path[0]: new}
