"""Keys that the file has and the model does not want."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.steps import (
    drop,
    lossy,
)
from checkpoint_doctor.rules.fit.claimed import claims_of
from checkpoint_doctor.rules.fit.common import by_depth, little_in_common, nothing_in_common
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    loader = fit.model.loader
    severity, outcome = loader.unexpected_severity, loader.on_unexpected
    advice = "Build the model as it was when the file was saved. Or"
    if not loader.strict:
        advice = (
            "Nothing to do, if the model is meant to lack them; otherwise it is another variant "
            "than the one that saved the file. To save space,"
        )
    yield from claims_of("unexpected-key")(subject)
    named = {fit.name_of(tensor): tensor for tensor in fit.unexpected}
    if named and (words := nothing_in_common(fit)):
        yield Diagnosis(
            severity, Side.PAIR, keys_of(named.values()), f"{words[0]} {outcome}", words[1]
        )
        return
    if named and (words := little_in_common(fit)):
        keys = keys_of(named.values())
        repair = lossy("dropped", map(drop, keys))
        yield Diagnosis(severity, Side.PAIR, keys, f"{words[0]} {outcome}", words[1], repair)
        return
    for change, names in by_depth(fit, list(named)).items():
        cause = change.text if change else "The file has tensors that the model lacks."
        yield Diagnosis(
            severity,
            Side.PAIR,
            keys_of(named[name] for name in names),
            f"{cause} {outcome}",
            f"{advice} leave them out with `fix --drop GLOB` or --unsafe.",
            lossy("dropped", (drop(named[n].key) for n in names)),
        )


RULE = Rule(
    "unexpected-key",
    check,
    summary="The file has a tensor that the model lacks",
    symptoms=("unexpected key(s)", "position_ids"),
    needs_model=True,
)
