"""The project's other variants, whole: a sibling config, base model or class."""

import ast
import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.patching.edits import imports, is_editable, replace
from checkpoint_doctor.project.nearby import words_in
from checkpoint_doctor.project.syntax import Source, called, read_source
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch

_MOST_SIBLINGS, _MOST_CLASSES = 24, 8


def _configs(evidence: Evidence) -> Iterator[Proposal]:
    named = [word.rpartition("=")[2] for word in evidence.command[2:]]
    used = [
        *knobs.config_files(evidence),
        *(w for w in named if w.endswith(".py") and os.path.isfile(w)),
    ]
    homes = {os.path.dirname(path) or "." for path in evidence.checkpoints}
    of_the_file = set().union(*map(words_in, evidence.checkpoints))
    for path in dict.fromkeys(used):
        folders = dict.fromkeys((Path(path).parent, *map(Path, homes)))
        siblings = {str(p) for folder in folders for p in folder.glob(f"*{Path(path).suffix}")} - {
            path
        }
        shared = set.intersection(*map(words_in, (path, *siblings)))
        telling = {sibling: words_in(Path(sibling).name) - shared for sibling in siblings}
        for sibling in sorted(siblings, key=lambda name: (-len(telling[name] & of_the_file), name))[
            :_MOST_SIBLINGS
        ]:
            is_beside = os.path.dirname(sibling) in homes - {os.path.dirname(path), "."}
            is_its = bool(telling[sibling]) and telling[sibling] <= of_the_file
            basis = Basis.RECORD if is_beside else Basis.PROJECT if is_its else Basis.VARIANT
            yield from (
                Proposal((c,), basis, sibling) for c in knobs.pointing_at(evidence, path, sibling)
            )


def _bases(evidence: Evidence) -> Iterator[Proposal]:
    """A model's folder that gave only a config or a start, while another file does not fit."""
    opened = (Path(path) for path in evidence.outcome.observed.opened)
    folders = [path.parent for path in opened if path.name == "config.json" and path.parent.name]
    for folder in dict.fromkeys(folders):
        for other in sorted(folder.parent.glob("*/config.json"))[:_MOST_SIBLINGS]:
            changes = knobs.pointing_at(evidence, str(folder), str(other.parent))
            yield from (Proposal((c,), Basis.VARIANT) for c in changes if other.parent != folder)


def _classes(outer: Location, inner: Location) -> Iterator[Proposal]:
    """The line `outer` calls the class or function that `inner` is in."""
    home = None if "torch" in Path(inner.path).parts else read_source(inner.path)
    caller = read_source(outer.path)
    definitions = (
        [n for n in home.tree.body if isinstance(n, ast.ClassDef | ast.FunctionDef)] if home else []
    )
    for call in (
        caller.calls_at(outer.line, *(node.name for node in definitions))
        if caller and definitions
        else ()
    ):
        kind = next(type(node) for node in definitions if node.name == called(call))
        others = [n.name for n in definitions if type(n) is kind and n.name != called(call)]
        # Helper functions, and most classes of a library's file, are no variants.
        least = 0 if kind is ast.ClassDef and is_editable(inner.path) else 0.6
        for name in get_close_matches(called(call), others, _MOST_CLASSES, least):
            assert caller is not None
            yield _calling(caller, call, name)


def _calling(source: Source, call: ast.Call, name: str) -> Proposal:
    holder, _, old = ast.unparse(call.func).rpartition(".")
    edits = [replace(source, call.func, f"{holder}.{name}" if holder else name)]
    for node in ast.walk(source.tree):
        if isinstance(node, ast.ImportFrom) and not holder and old in (a.name for a in node.names):
            module = "." * node.level + (node.module or "")
            edits += imports(source, name, f"from {module} import {name}", after=node)
    return Proposal((Patch(tuple(edits), f"{name} in place of {old}"),), Basis.VARIANT)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    if evidence.misfits or evidence.has_figure:
        yield from _configs(evidence)
    if evidence.misfits or any(evidence.alarms("adapter-base")):
        yield from _bases(evidence)
    for outer, inner in dict.fromkeys(evidence.building()):
        yield from _classes(outer, inner)


SUSPECT = Suspect("variants", propose)
