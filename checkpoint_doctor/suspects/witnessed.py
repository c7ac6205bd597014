"""Edits that remove what a witness has seen: the mode, a copy, a default, or state to restore."""

import ast
import json
from collections.abc import Iterator

from checkpoint_doctor.patching.cures import with_keyword
from checkpoint_doctor.patching.edits import OLD, imports, is_editable, replace
from checkpoint_doctor.project.syntax import Source, called, read_source
from checkpoint_doctor.rules.program.changed_default import DefaultChanged
from checkpoint_doctor.rules.program.incomplete_resume import StartsAfresh
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch
from checkpoint_doctor.watching.observed import Lines

_CLASSES = {"optimizer": "optim", "GradScaler": "GradScaler"}


def statements(lines: Lines) -> Iterator[tuple[Source, ast.stmt]]:
    """Yield the person's own statements of a stack, the innermost first."""
    for at in (at for at in lines if is_editable(at.path)):
        source = read_source(at.path)
        if source and (statement := source.statement_at(at.line)):
            yield source, statement


def _stack(evidence: Evidence, kind: str, number: int = 0) -> Lines:
    stacks = evidence.outcome.observed.witnessed.get(kind, ())
    is_alarm = any(f.facts.kind() == kind for f in evidence.outcome.alarms)
    return stacks[number] if is_alarm and number < len(stacks) else ()


def _calls(statement: ast.stmt, *names: str) -> list[ast.Call]:
    return [n for n in ast.walk(statement) if isinstance(n, ast.Call) and called(n) in names]


def _receiver(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[0]


def _one(
    summary: str,
    source: Source,
    node: ast.expr | ast.stmt,
    template: str,
    basis: Basis = Basis.MECHANICAL,
) -> Proposal:
    return Proposal((Patch((replace(source, node, template),), summary),), basis)


def _modes(evidence: Evidence) -> Iterator[Proposal]:
    for source, statement in statements(_stack(evidence, "in-training-mode")):
        models = [_receiver(call) for call in _calls(statement, "load_state_dict")]
        for model in models or map(ast.unparse, getattr(statement, "targets", ())):
            yield _one(f"call {model}.eval()", source, statement, f"{OLD}\n{model}.eval()")


def _copies(evidence: Evidence) -> Iterator[Proposal]:
    for source, statement in statements(_stack(evidence, "kept-without-a-copy")[:1]):
        for call in _calls(statement, "state_dict"):
            edits = (replace(source, call, f"copy.deepcopy({OLD})"), *imports(source, "copy"))
            yield Proposal((Patch(edits, "keep a copy of the state dict"),), Basis.MECHANICAL)


def _defaults(evidence: Evidence) -> Iterator[Proposal]:
    """torch warns once for each line, so all such calls of the project are changed together."""
    for _, facts in evidence.facts(DefaultChanged):
        edits = tuple(
            with_keyword(source, call, facts.argument, facts.old_value)
            for source in evidence.running_sources
            for statement in source.tree.body
            for call in _calls(statement, "grid_sample", "affine_grid")
            if all(item.arg not in (None, facts.argument) for item in call.keywords)
        )
        if edits:
            yield Proposal(
                (Patch(edits, f"{facts.argument}={facts.old_value}"),), Basis.OLD_DEFAULT
            )


def _same_model(evidence: Evidence) -> Iterator[Proposal]:
    """`model = load(...)` binds a new model to the name of the one that the optimizer has."""
    for source, statement in statements(_stack(evidence, "owns-other-weights", 1)):
        if isinstance(statement, ast.Assign) and isinstance(
            statement.targets[0], ast.Name | ast.Attribute
        ):
            model = ast.unparse(statement.targets[0])
            code = f"{model}.load_state_dict({ast.unparse(statement.value)}.state_dict())"
            yield _one(f"load into the existing {model}", source, statement, code)


def _restored(evidence: Evidence) -> Iterator[Proposal]:
    for _, facts in evidence.facts(StartsAfresh):
        loads = list(statements(_stack(evidence, "starts-afresh")))[:1]
        for source, statement in loads if facts.entry else ():
            subscripts = "".join(f"[{json.dumps(name)}]" for name in (facts.entry or "").split("/"))
            holders = [n.value for n in ast.walk(statement) if isinstance(n, ast.Subscript)]
            holders += getattr(statement, "targets", ())
            for name in _made_by(source, _CLASSES.get(facts.state, facts.state)):
                for holder in map(ast.unparse, holders[:1]):
                    code = f"{name}.load_state_dict({holder}{subscripts})"
                    yield _one(f"add {code}", source, statement, f"{OLD}\n{code}")
        for source, statement in statements(_stack(evidence, "starts-afresh", 1)[:1]):
            yield from _counted_on(source, statement)


def _made_by(source: Source, word: str) -> list[str]:
    assignments = (n for n in ast.walk(source.tree) if isinstance(n, ast.Assign))
    made = (
        n
        for n in assignments
        if isinstance(n.value, ast.Call) and word in ast.unparse(n.value.func)
    )
    return list(dict.fromkeys(ast.unparse(node.targets[0]) for node in made))


def _counted_on(source: Source, step: ast.stmt) -> Iterator[Proposal]:
    """A scheduler that steps once in each turn of a loop has the count at which that starts."""
    loop = source.parents[step]
    if (
        isinstance(loop, ast.For)
        and isinstance(loop.iter, ast.Call)
        and called(loop.iter) == "range"
    ):
        for call in _calls(step, "step") if len(loop.iter.args) == 2 else ():
            start = ast.unparse(loop.iter.args[0])
            # A loop that ends at `epochs + 1` counts from 1.
            start += " - 1" if ast.unparse(loop.iter.args[1]).endswith("+ 1") else ""
            code = f"{_receiver(call)}.last_epoch = {start}"
            yield _one(f"add {code}", source, loop, f"{code}\n{OLD}", Basis.VARIANT)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for edit in (_modes, _copies, _defaults, _same_model, _restored):
        yield from edit(evidence)


SUSPECT = Suspect("witnessed", propose)
