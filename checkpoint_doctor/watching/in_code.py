"""Turns advice for a file into advice for the program, which has no `--model` to give to `fix`."""

from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.text import list_text, sentences_of
from checkpoint_doctor.diagnosis.other_arguments import caveat
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.replacements import renaming_code
from checkpoint_doctor.rules.interface import Diagnosis

_LEAVE_OUT = {
    "shape-mismatch": "Only if these are to be trained anew, delete them from the state dict, and "
    "load it with strict=False.",
    "missing-key": "If these are new and are to be trained, load with strict=False.",
    "unexpected-key": "Or, if the model is meant to do without them, delete them from the state "
    "dict.",
}


def for_a_program(rule: str, found: Diagnosis, fit: Fit) -> Diagnosis:
    is_safe = found.repair is not None and found.repair.safety is Safety.SAFE
    if rule == "renamed-keys" and found.repair and (line := _renaming(fit)):
        doubt = "Rename them"
        if not is_safe:
            doubt = "If the two versions of the model compute the same, rename them"
        if fit.missing:
            doubt = f"The model would still lack {list_text(fit.missing, 3)}. {doubt}"
        return found._replace(
            hint=f"{doubt} in the dict of weights itself, before the load: `{line}`"
        )
    if is_safe:
        return found._replace(hint=found.hint.replace("`fix --model`", "`run --fix`"))
    # Layers of another depth are not new parts that training would fill.
    if found.message.startswith("The depth changed") and found.hint.startswith("Build the model"):
        return found._replace(hint="Use a file and a model of the same depth.")
    if rule in _LEAVE_OUT and found.hint.startswith("Build the model"):
        first = sentences_of(found.hint)[0]
        doubt = f" {caveat(found)}" * (rule == "shape-mismatch")
        return found._replace(hint=f"{first}{doubt} {_LEAVE_OUT[rule]}")
    sentences = sentences_of(
        found.hint.replace("`fix --unsafe`", "`fix --unsafe`, given the model,")
    )
    kept = [part for part in sentences if "from the freshly built model" not in part]
    return found._replace(hint=" ".join(kept or sentences))


def _renaming(fit: Fit) -> str | None:
    """Return one line that makes every rename, if a few replacements do."""
    moves = (move for claim in fit.claims if claim.rule == "renamed-keys" for move in claim.moves)
    renames = {tensor.name: name for tensor, name in fit.names.items()}
    for move in moves:
        if not move.same or move.formulas != (move.sources[0].key,):
            return None
        renames[move.sources[0].name] = move.targets[0]
    key = renaming_code(renames, ())
    return key and f"weights = {{{key}: v for k, v in weights.items()}}"
