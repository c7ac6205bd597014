"""Turns advice for a file into advice for the program, which has no `--model` to give to `fix`."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.text import list_text, sentences_of
from checkpoint_doctor.diagnosis.other_arguments import caveat
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import Diagnosis

_MOST_REPLACEMENTS = 12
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
    pairs = _replacements(renames)
    if pairs is None:
        return None
    if len(pairs) == 1 and pairs[0][0] == "^":
        key = f"{pairs[0][1][1:]!r} + k"
    elif len(pairs) == 1 and pairs[0][0][0] == "^" and pairs[0][1] == "^":
        key = f"k.removeprefix({pairs[0][0][1:]!r})"
    else:
        calls = "".join(f".replace({old!r}, {new!r})" for old, new in pairs)
        key = f"('^' + k){calls}[1:]" if any(old[0] == "^" for old, _ in pairs) else f"k{calls}"
    return f"weights = {{{key}: v for k, v in weights.items()}}"


def _replacements(renames: Mapping[str, str]) -> list[tuple[str, str]] | None:
    """`^` stands for the start of a key. Each replacement is tried on all the keys."""
    now = {f"^{old}": f"^{new}" for old, new in renames.items()}
    if any("^" in old + new for old, new in renames.items()):
        return None
    pairs: list[tuple[str, str]] = []
    while wrong := [(old, new) for old, new in now.items() if old != new]:
        if len(pairs) == _MOST_REPLACEMENTS:
            return None
        options = _options(*wrong[0]) + _options(*wrong[-1])
        results = {pair: {k.replace(*pair): v for k, v in now.items()} for pair in options}
        best = min(options, key=lambda pair: (len(results[pair]) < len(now), _left(results[pair])))
        if len(results[best]) < len(now) or _left(results[best]) >= _left(now):
            return None
        pairs.append(best)
        now = results[best]
    return pairs or None


def _left(keys: Mapping[str, str]) -> int:
    """Count the segments that are still to be taken out or put in."""
    total = 0
    for old, new in keys.items():
        if old != new:
            total += sum(max(i2 - i1, j2 - j1) for _, i1, i2, j1, j2 in _changes(old, new))
    return total


def _segments(key: str) -> list[str]:
    return re.findall(r"\^|[^.]*\.|[^.]+", key)


def _changes(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    codes = SequenceMatcher(None, _segments(old), _segments(new), autojunk=False).get_opcodes()
    return [code for code in codes if code[0] != "equal"]


def _options(old: str, new: str) -> list[tuple[str, str]]:
    """Return each change of one key, with more and more of what stands around it."""
    ours, theirs, options = _segments(old), _segments(new), []
    for _, i1, i2, j1, j2 in _changes(old, new):
        for before, after in ((1, 0), (0, 0), (1, 1), (2, 0), (i1, 0), (i1, len(ours))):
            head, tail = ours[max(i1 - before, 0) : i1], ours[i2 : i2 + after]
            pair = "".join([*head, *ours[i1:i2], *tail]), "".join([*head, *theirs[j1:j2], *tail])
            options += [pair] * bool(pair[0])
    return list(dict.fromkeys(options))
