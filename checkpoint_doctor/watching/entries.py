"""Reads in the source what a program wants of a checkpoint's entries, and what it saves."""

import ast
import linecache
import re
from collections.abc import Collection, Iterable, Iterator

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.patching.nearby import files_near, text_of
from checkpoint_doctor.patching.syntax import called, read_source
from checkpoint_doctor.rules.program.other_contents import Reading
from checkpoint_doctor.watching.event import shown

_LINES_AHEAD = 12
_NOT_WEIGHTS = re.compile("optim|sched|scaler")


def reading_at(at: Location, key: str, held: Collection[str], folder: str) -> Reading:
    """`held` are the entries that the dict has."""
    linecache.checkcache(at.path)
    code, others = linecache.getline(at.path, at.line).lower(), _other_entries(at, key)
    source = read_source(at.path)
    statement = source and source.statement_at(at.line)
    function = getattr(source.scope_of(statement), "name", "") if source and statement else ""
    saves = list(_saved_dicts(files_near([folder], (".py",))))
    return Reading(
        key,
        "load_state_dict" in code and not _NOT_WEIGHTS.search(code),
        "resume" in function.lower(),
        others,
        next((line for line, keys in saves if keys == set(held)), None),
        next((line for line, keys in saves if keys >= {key, *others}), None),
    )


def _other_entries(at: Location, key: str) -> list[str]:
    reads = rf"""(\w+)\[["']{re.escape(key)}["']\]"""
    holder = re.search(reads, linecache.getline(at.path, at.line))
    code = "".join(linecache.getlines(at.path)[at.line : at.line + _LINES_AHEAD])
    found = re.findall(rf"""\b{holder[1]}\[["'](\w+)["']\](?! *=[^=])""", code) if holder else ()
    return [other for other in dict.fromkeys(found) if other != key]


def _saved_dicts(paths: Iterable[str]) -> Iterator[tuple[Location, set[str]]]:
    """Yield each dict that is written out with a `state_dict()` among its values."""
    sources = (read_source(path) for path in paths if "state_dict()" in text_of(path))
    for source in filter(None, sources):
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Dict):
                calls = (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))
                if "state_dict" in map(called, calls):
                    keys = {str(k.value) for k in node.keys if isinstance(k, ast.Constant)}
                    yield Location(shown(source.path), node.lineno), keys
