"""For an input far from those of training: the project's own normalisation, or a factor of 255."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from checkpoint_doctor.patching.edits import OLD, imports, replace
from checkpoint_doctor.project.syntax import argument, called
from checkpoint_doctor.rules.program.far_from_training import FarFromTraining
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.suspects.witnessed import statements
from checkpoint_doctor.trials.changes import Patch

# Of the mean of a set of pictures, from 0 for black to 1 for white.
_DARKEST, _BRIGHTEST = 0.2, 0.8


def _constant(evidence: Evidence, node: ast.expr | None) -> object:
    """Return a literal's value, or that of a name which the project assigns one value to."""
    if isinstance(node, ast.Name | ast.Attribute):
        name = ast.unparse(node).rpartition(".")[2]
        values = {
            ast.unparse(node.value): node.value
            for source in evidence.sources_with(name)
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Assign)
            and ast.unparse(node.targets[0]).rpartition(".")[2] == name
        }
        node = next(iter(values.values())) if len(values) == 1 else None
    with suppress(ValueError, TypeError):
        return node and ast.literal_eval(node)
    return None


def _normalisations(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for source in evidence.sources_with("ormalize("):
        for call in (node for node in ast.walk(source.tree) if isinstance(node, ast.Call)):
            if called(call) == "Normalize":
                given = (argument(call, 0, "mean"), argument(call, 1, "std"))
                mean, deviation = (_constant(evidence, node) for node in given)
                if mean and deviation:
                    yield (
                        f"torchvision.transforms.Normalize({mean}, {deviation})",
                        f"{source.path}:{call.lineno}",
                    )


def propose(evidence: Evidence) -> Iterator[Proposal]:
    for _, facts in evidence.facts(FarFromTraining):
        lines = evidence.outcome.observed.witnessed[facts.kind()][0] if facts.is_first else ()
        scaled = f"{OLD} / 255" if facts.input_range[1] > 8 else OLD
        templates = [
            (f"{code}({scaled})", Basis.PROJECT, at) for code, at in _normalisations(evidence)
        ]
        # Any factor that is roughly right quiets the witness. The training mean must bear it out.
        brightness = (facts.training_mean or 0) / (255 if scaled == OLD else 1)
        if _DARKEST < brightness < _BRIGHTEST:
            templates.append((f"{OLD} * 255" if scaled == OLD else scaled, Basis.VARIANT, ""))
        for source, statement in list(statements(lines))[:1]:
            calls = (
                node for node in ast.walk(statement) if isinstance(node, ast.Call) and node.args
            )
            for call in () if hasattr(statement, "body") else calls:
                for template, basis, at in templates:
                    edits = [replace(source, call.args[0], template)]
                    edits += imports(source, "torchvision") if "torchvision" in template else []
                    summary = f"give the model {template.replace(OLD, ast.unparse(call.args[0]))}"
                    yield Proposal((Patch(tuple(edits), summary),), basis, at)


SUSPECT = Suspect("input scale", propose)
