"""Keys that the model wants and the file lacks."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import (
    Repair,
    derive,
    fresh,
    lossy,
)
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.known_names import MOST_IN_A_HEAD
from checkpoint_doctor.matching.names import part_of
from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.fit.common import by_depth, little_in_common, nothing_in_common
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    yield from claims_of("missing-key")(subject)
    loader = fit.model.loader
    unused = {name: reason for name in fit.missing if (reason := loader.why_optional(name))}
    if unused:
        message = " ".join(dict.fromkeys(unused.values()))
        yield Diagnosis(Severity.INFO, Side.PAIR, tuple(unused), message, "Nothing to do.")
    others = [name for name in fit.missing if name not in unused]
    if others and (words := nothing_in_common(fit)):
        message = f"{words[0]} {loader.on_missing}"
        yield Diagnosis(Severity.ERROR, Side.PAIR, tuple(others), message, words[1])
        return
    if others and (words := little_in_common(fit)):
        message, repair = f"{words[0]} {loader.on_missing}", _take_from_model(fit, others)
        yield Diagnosis(Severity.ERROR, Side.PAIR, tuple(others), message, words[1], repair)
        return
    if parts := _absent_parts(fit, others):
        yield _of_a_part(fit, others, parts)
        return
    for change, names in by_depth(fit, others).items():
        repair = _take_from_model(fit, names)
        cause = change.text if change else "The model has tensors that the file lacks."
        yield Diagnosis(
            Severity.ERROR,
            Side.PAIR,
            tuple(names),
            f"{cause} {loader.on_missing}",
            "Build the model as it was when the file was saved."
            + (
                " Or `fix --unsafe` takes these, untrained, from the freshly built model."
                if repair
                else ""
            ),
            repair,
        )


def _absent_parts(fit: Fit, missing: list[str]) -> list[str]:
    """Return the model's parts of which the file has nothing, if they are much of the model."""
    tensors = fit.model.tensors
    held = {part_of(name) for name in tensors.keys() - missing if tensors[name].parameter}
    held.update(part_of(fit.name_of(tensor)) for tensor in fit.unexpected if held)
    absent = [name for name in missing if part_of(name) not in held and name in tensors]
    # A head, or the last layers of a plain Sequential, is another matter.
    parts = [part for part in dict.fromkeys(map(part_of, absent)) if not part.isdecimal()]
    is_much = len(absent) > MOST_IN_A_HEAD and 4 * len(absent) > len(tensors)
    return parts if held and is_much else []


def _of_a_part(fit: Fit, names: list[str], parts: list[str]) -> Diagnosis:
    repair = _take_from_model(fit, names)
    return Diagnosis(
        Severity.ERROR,
        Side.PAIR,
        tuple(names),
        f"The file has nothing for {list_text(f'`{part}`' for part in parts)}. It holds only a "
        "part of this model, such as a pretrained backbone, or it is another model's. "
        + fit.model.loader.on_missing,
        "To run the model, get the checkpoint of the whole. This one can only start a training."
        + " `fix --unsafe` takes the rest, untrained, from the freshly built model." * bool(repair),
        repair,
    )


def _take_from_model(fit: Fit, names: Iterable[str]) -> Repair | None:
    known = filter(fit.model.tensors.__contains__, names)
    steps = [derive({fit.weights.key_for(name): fresh(name)}) for name in known]
    if not steps or not fit.has_fresh_values or not fit.shares_any_tensor:
        return None
    return lossy("took untrained values from the freshly built model", steps)


RULE = Rule(
    "missing-key",
    check,
    summary="The model has a tensor that the file lacks",
    symptoms=("missing key(s)", "newly initialized"),
    needs_model=True,
)
