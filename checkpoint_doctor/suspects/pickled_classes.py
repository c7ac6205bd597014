"""A pickle's classes: their folder, their new home, or leave to load the harmless ones."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.diagnosis.screening import globals_in
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.patching.cures import with_keyword
from checkpoint_doctor.patching.edits import OLD, is_editable, replace
from checkpoint_doctor.project.syntax import read_source
from checkpoint_doctor.rules.loading.safe_globals import allowing_line
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch


def _before(
    at: Location, code: str, summary: str, basis: Basis = Basis.MECHANICAL
) -> Iterator[Proposal]:
    source = read_source(at.path)
    if source and (statement := source.statement_at(at.line)):
        lines = code.replace("; ", "\n")
        yield Proposal((Patch((replace(source, statement, f"{lines}\n{OLD}"),), summary),), basis)


def _homes(evidence: Evidence, names: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
    """Yield each pickled module's name, with a class of it and a file that defines that class."""
    for module, _, leaf in (name.rpartition(".") for name in names):
        for source in (
            ()
            if module.startswith(("torch", "numpy", "collections"))
            else evidence.sources_with(f"class {leaf}")
        ):
            if any(
                isinstance(node, ast.ClassDef) and node.name == leaf for node in source.tree.body
            ):
                yield (
                    module,
                    leaf,
                    source.path.removesuffix(".py").removesuffix(f"{os.sep}__init__"),
                )


def _importable(evidence: Evidence, path: str, at: Location) -> Iterator[Proposal]:
    homes = list(_homes(evidence, globals_in(path) or ()))
    endings = ((stem, os.sep + module.replace(".", os.sep)) for module, _, stem in homes)
    for root in dict.fromkeys(
        stem.removesuffix(end) for stem, end in endings if stem.endswith(end)
    ):
        folder = os.path.relpath(root, os.path.dirname(at.path) or ".")
        here = "os.path.dirname(os.path.abspath(__file__))"
        code = f"import os, sys; sys.path.insert(0, os.path.join({here}, {folder!r}))"
        yield from _before(at, code, f"let Python find the classes in {root}")
    # A module is imported by its path from the script's folder, or from the working one.
    for base in dict.fromkeys(
        (os.path.dirname(next(iter(evidence.outcome.observed.sources), "")), "")
    ):
        lines: dict[str, None] = {}
        for module, leaf, stem in homes:
            now = os.path.relpath(stem, base or ".").replace(os.sep, ".")
            if module == "__main__":
                lines[f"import __main__, {now}; __main__.{leaf} = {now}.{leaf}"] = None
            elif module != now:
                parts = module.split(".")
                aliases = (".".join(parts[: n + 1]) for n in range(len(parts)))
                known = "; ".join(f"sys.modules.setdefault({a!r}, {now})" for a in aliases)
                named = f"setattr(sys.modules[{module!r}], {leaf!r}, {now}.{leaf})"
                lines[f"import sys, {now}; {known}; {named}"] = None
        if lines:
            yield from _before(
                at, "; ".join(lines), "give the pickled classes their new home", Basis.VARIANT
            )


def _allowed(path: str, at: Location) -> Iterator[Proposal]:
    """A trial refuses both of these unless all that the file names is harmless."""
    with suppress(DoctorError), locate_existing(path) as place:
        if line := allowing_line(open_checkpoint(place)):
            yield from _before(at, line, "allow the classes that the file names")
    source = read_source(at.path)
    for call in source.calls_at(at.line, "load") if source else ():
        assert source is not None
        edit = with_keyword(source, call, "weights_only", "False")
        yield Proposal((Patch((edit,), "weights_only=False"),), Basis.VARIANT)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for path, finding in evidence.alarms("pickled-class", "needs-unsafe-load"):
        at = finding.locations[0] if finding.locations else None
        if at is not None and is_editable(at.path):
            is_lacking = finding.rule == "pickled-class"
            yield from _importable(evidence, path, at) if is_lacking else _allowed(path, at)


SUSPECT = Suspect("pickled classes", propose)
