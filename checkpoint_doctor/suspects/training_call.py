"""The arguments that the project's other scripts, such as training, give the constructor."""

import ast
import builtins
from collections.abc import Iterator

from checkpoint_doctor.patching.cures import with_keyword
from checkpoint_doctor.patching.edits import Edit
from checkpoint_doctor.patching.syntax import Source, called, read_source
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch


def _parameters(evidence: Evidence, name: str) -> list[str] | None:
    """Return the parameters of the project's own class or function of this name."""
    for source in evidence.sources_with(name):
        for node in source.tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                own = [node] if isinstance(node, ast.FunctionDef) else node.body
                for function in (n for n in own if getattr(n, "name", "") in (name, "__init__")):
                    assert isinstance(function, ast.FunctionDef | ast.ClassDef)
                    given = function.args.args if isinstance(function, ast.FunctionDef) else []
                    return [argument.arg for argument in given if argument.arg != "self"]
    return None


def _bound(call: ast.Call, parameters: list[str]) -> dict[str, ast.expr]:
    named = {item.arg: item.value for item in call.keywords if item.arg}
    return dict(zip(parameters, call.args, strict=False)) | named


def _portable(theirs: Source, value: ast.expr, ours: Source) -> str | None:
    """Return code that gives the same value in our file, if there is any."""
    if isinstance(value, ast.Name):
        assigned = [
            node.value
            for node in ast.walk(theirs.tree)
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == value.id
        ]
        if len(assigned) == 1 and not any(isinstance(n, ast.Name) for n in ast.walk(assigned[0])):
            return ast.unparse(assigned[0])
    known = {node.id for node in ast.walk(ours.tree) if isinstance(node, ast.Name)}
    used = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    return ast.unparse(value) if used <= {*known, *vars(builtins)} else None


def _as_elsewhere(evidence: Evidence, source: Source, call: ast.Call) -> Iterator[Proposal]:
    name = called(call)
    parameters = _parameters(evidence, name) if name else None
    ours = _bound(call, parameters or [])
    for other in (
        evidence.sources_with(f"{name}(")
        if name and not ast.unparse(call.func).startswith(("nn.", "torch."))
        else ()
    ):
        calls = [n for n in ast.walk(other.tree) if isinstance(n, ast.Call) and called(n) == name]
        for theirs in calls if other.path != source.path else ():
            changes = []
            for parameter, value in _bound(theirs, parameters or []).items():
                code = _portable(other, value, source)
                if code and (parameter not in ours or ast.unparse(ours[parameter]) != code):
                    at = (
                        parameters.index(parameter)
                        if parameters and parameter in parameters
                        else 99
                    )
                    edit: Edit = with_keyword(source, call, parameter, code, at)
                    changes.append(Patch((edit,), f"{parameter}={code}"))
            where = f"{other.path}:{theirs.lineno}"
            basis = (
                Basis.PROJECT
                if "backward(" in other.text or "train" in other.path
                else Basis.VARIANT
            )
            if changes:
                yield Proposal(tuple(changes), basis, where)
            yield from (Proposal((c,), Basis.SIZE, where) for c in changes if len(changes) > 1)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for at in dict.fromkeys(outer for outer, _ in evidence.building()):
        source = read_source(at.path)
        for call in source.calls_at(at.line) if source else ():
            assert source is not None
            if called(call) not in vars(builtins):
                yield from _as_elsewhere(evidence, source, call)


SUSPECT = Suspect("training call", propose)
