"""Keys that the model wants and the file lacks."""

from collections.abc import Iterable, Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.steps import Repair, derive, fresh, lossy
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.unmatched import OptionalKeys
from checkpoint_doctor.rules.fit.claimed import claims_of, mismatch
from checkpoint_doctor.rules.fit.unclaimed import unclaimed
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit = subject.fit
    if fit is None:
        return
    yield from claims_of("missing-key")(subject)
    optional = tuple(filter(fit.model.loader.why_optional, fit.missing))
    if optional:
        yield mismatch(fit, Severity.INFO, optional, OptionalKeys(names=optional))
    needed = [name for name in fit.missing if name not in optional]
    for names, facts in unclaimed(fit, Side.MODEL, needed):
        yield mismatch(fit, Severity.ERROR, tuple(names), facts, _take_from_model(fit, names))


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
