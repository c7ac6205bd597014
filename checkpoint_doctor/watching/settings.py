"""Finds the config files that gave a model its sizes, and those that have the sizes it needs."""

import ast
import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.patching.syntax import called, read_source
from checkpoint_doctor.watching.event import shown
from checkpoint_doctor.watching.nearby import files_near, text_of

_CONFIGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
# A longer function is a whole program, which branches on every flag.
_LONGEST_BUILDER = 40


class Settings(NamedTuple):
    # A line for each file that has all the values which the model was built with.
    given: list[Location]
    needed: list[Location]


def settings_near(folders: Sequence[str], changes: Sequence[ArgumentChange]) -> Settings:
    found = Settings([], [])
    for path in files_near(folders, _CONFIGS):
        text = text_of(path)
        for lines, side in zip(found, ("given", "needed"), strict=True):
            numbers = [_line(text, change.name, getattr(change, side)) for change in changes]
            if numbers and all(numbers):
                lines.append(Location(shown(os.path.abspath(path)), numbers[0]))
    return found


def _line(text: str, name: str, value: object) -> int:
    key = re.escape(name.rpartition(".")[2])
    pattern = rf"""(?<![\w-]){key}["']?\s*[:=]\s*["']?{"".join(_spelt(value))}(?![\w.])"""
    found = re.search(pattern, text, re.I)
    return text.count("\n", 0, found.start()) + 1 if found else 0


def _spelt(value: object) -> Iterator[str]:
    for word in re.findall(r"[^\s,\[\]\"]+", json.dumps(value, default=repr)):
        yield rf"""[\s,\[("']*{re.escape(word)}"""


def flags_for(
    command: Sequence[str], line: Location, changes: Sequence[ArgumentChange]
) -> list[str]:
    """Return the flags that name a changed value, or that the code at the line branches on."""
    names = {change.name.rpartition(".")[2] for change in changes}
    flags = {
        w.partition("=")[0]: re.sub("=.*", "", w[2:]).replace("-", "_")
        for w in command
        if w.startswith("--")
    }
    if named := [flag for flag, name in flags.items() if name in names]:
        return named
    # A flag whose value is one that must change, whatever it is called.
    wrong = {str(number) for change in changes for number in _changed_numbers(change)}
    pairs = (
        word.split("=", 1) if "=" in word else (word, value)
        for word, value in pairwise([*command, ""])
    )
    if named := [f"{flag} {value}" for flag, value in pairs if flag[:1] == "-" and value in wrong]:
        return named
    source = read_source(line.path)
    statement = source and source.statement_at(line.line)
    if not source or not statement or isinstance(scope := source.scope_of(statement), ast.Module):
        return []
    if (scope.end_lineno or 0) - scope.lineno > _LONGEST_BUILDER:
        return []
    # The function that builds the model, and those of its file that it calls.
    calls = {called(node) for node in ast.walk(scope) if isinstance(node, ast.Call)}
    helpers = [n for n in source.tree.body if isinstance(n, ast.FunctionDef) and n.name in calls]
    nodes = (node for function in (scope, *helpers) for node in ast.walk(function))
    tests = " ".join(ast.unparse(n.test) for n in nodes if isinstance(n, ast.If | ast.IfExp))
    words = set(re.findall(r"\w+", tests))
    return [flag for flag, name in flags.items() if name in words]


def _changed_numbers(change: ArgumentChange) -> list[object]:
    if not isinstance(change.given, list) or not isinstance(change.needed, list):
        return [change.given]
    return [old for old, new in zip(change.given, change.needed, strict=False) if old != new]
