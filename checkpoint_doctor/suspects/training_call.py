"""The arguments that the project's other scripts, such as training, give the constructor."""

import ast
import builtins
from collections.abc import Iterator

from checkpoint_doctor.patching.cures import with_keyword
from checkpoint_doctor.project.calls import bound, calls_to, parameters_of
from checkpoint_doctor.project.nearby import files_near, shown
from checkpoint_doctor.project.syntax import Source, called, read_source
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch

# A position that no call reaches.
_BY_KEYWORD = 99


def _parameters(evidence: Evidence, name: str) -> list[str]:
    """Return the parameters of the project's own class or function of this name."""
    nodes = (node for source in evidence.sources_with(name) for node in source.tree.body)
    return next((parameters_of(node) for node in nodes if getattr(node, "name", "") == name), [])


def _portable(theirs: Source, value: ast.expr, ours: Source) -> str | None:
    """Return code that gives the same value in our file, if there is any."""
    if isinstance(value, ast.Name):
        every = (pair for pairs in theirs.assignments.values() for pair in pairs)
        assigned = [node for target, node in every if target == value.id]
        if len(assigned) == 1 and not any(isinstance(n, ast.Name) for n in ast.walk(assigned[0])):
            return ast.unparse(assigned[0])
    known = {node.id for node in ast.walk(ours.tree) if isinstance(node, ast.Name)}
    used = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    return ast.unparse(value) if used <= {*known, *vars(builtins)} else None


def _as_elsewhere(evidence: Evidence, source: Source, call: ast.Call) -> Iterator[Proposal]:
    name = called(call)
    if not name or ast.unparse(call.func).startswith(("nn.", "torch.")):
        return
    parameters = _parameters(evidence, name)
    ours = {parameter: ast.unparse(value) for parameter, value in bound(call, parameters).items()}
    others = (path for path in map(shown, files_near(["."], (".py",))) if path != source.path)
    for other, theirs in calls_to(name, others):
        changes = []
        for parameter, value in bound(theirs, parameters).items():
            if (code := _portable(other, value, source)) and code != ours.get(parameter):
                position = parameters.index(parameter) if parameter in parameters else _BY_KEYWORD
                edit = with_keyword(source, call, parameter, code, position)
                changes.append(Patch((edit,), f"{parameter}={code}"))
        where = f"{other.path}:{theirs.lineno}"
        trains = "backward(" in other.text or "train" in other.path
        if changes:
            yield Proposal(tuple(changes), Basis.PROJECT if trains else Basis.VARIANT, where)
        yield from (Proposal((c,), Basis.SIZE, where) for c in changes if len(changes) > 1)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for at in dict.fromkeys(outer for outer, _ in evidence.building()):
        source = read_source(at.path)
        for call in source.calls_at(at.line) if source else ():
            assert source is not None
            if called(call) not in vars(builtins):
                yield from _as_elsewhere(evidence, source, call)


SUSPECT = Suspect("training call", propose)
