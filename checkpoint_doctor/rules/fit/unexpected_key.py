"""Keys that the file has and the model does not want."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.steps import drop, lossy
from checkpoint_doctor.rules.fit.claimed import claims_of, mismatch
from checkpoint_doctor.rules.fit.unclaimed import shares_nothing, unclaimed
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    yield from claims_of("unexpected-key")(subject)
    named = {fit.name_of(tensor): tensor for tensor in fit.unexpected}
    for names, facts in unclaimed(fit, Side.FILE, list(named)):
        keys = keys_of(named[name] for name in names)
        repair = None if shares_nothing(fit) else lossy("dropped", map(drop, keys))
        yield mismatch(fit, fit.model.loader.unexpected_severity, keys, facts, repair)


RULE = Rule(
    "unexpected-key",
    check,
    summary="The file has a tensor that the model lacks",
    symptoms=("unexpected key(s)", "position_ids"),
    needs_model=True,
)
