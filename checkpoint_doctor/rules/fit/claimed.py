"""Reports the claims that `matching/` has made, with the steps of their repairs."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Safety, Severity, Side
from checkpoint_doctor.core.steps import Repair, Step, compute, derive, drop, rename, terms_in
from checkpoint_doctor.core.ways import Way
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.following import concerns_an_optimizer, following_steps
from checkpoint_doctor.matching.mismatch import Mismatch, Rebuilt
from checkpoint_doctor.rules.interface import Check, Diagnosis, Subject

# The rules whose findings other arguments for the model may end.
_MISFITS = {"shape-mismatch", "missing-key", "unexpected-key", "renamed-keys"}


def claims_of(rule: str) -> Check:
    """Return a check that reports the claims made for a rule."""

    def check(subject: Subject) -> Iterator[Diagnosis]:
        if subject.fit is not None:
            claims = (claim for claim in subject.fit.claims if claim.rule == rule)
            yield from (_diagnosis(claim, subject.fit, subject) for claim in claims)

    return check


def is_misfit(diagnosis: Diagnosis) -> bool:
    """Tell whether the model and the file disagree in a way that no safe repair mends."""
    facts = diagnosis.facts
    return (
        isinstance(facts, Mismatch)
        and not _MISFITS.isdisjoint(facts.rules)
        and diagnosis.severity is not Severity.INFO
        and facts.repair is not Safety.SAFE
    )


def mismatch(
    fit: Fit,
    severity: Severity,
    keys: tuple[str, ...],
    facts: Mismatch,
    repair: Repair | None = None,
    ways: tuple[Way, ...] = (),
) -> Diagnosis:
    """Add the loader, the repair, and what building the model with other arguments showed."""
    facts = facts.replace(loader=fit.model.loader, repair=repair.safety if repair else None)
    diagnosis = Diagnosis(severity, Side.PAIR, keys, repair=repair, ways=ways, facts=facts)
    found = fit.model.found
    if found is None or not is_misfit(diagnosis):
        return diagnosis
    if found.are_guessed:
        facts = facts.replace(arguments_are_guessed=True, repair=None)
        return diagnosis._replace(repair=None, facts=facts)
    if not found.changes or found.remaining.issuperset(keys):
        return diagnosis
    remaining = tuple(sorted(found.remaining))
    rebuilt = Rebuilt(found.values, found.changes, remaining, found.in_own_config)
    is_for_fix = found.repairable or (found.in_own_config and not remaining)
    way = Way(model_args=found.values, command="fix" if is_for_fix else "inspect")
    return diagnosis._replace(facts=facts.replace(rebuilt=rebuilt), ways=(way, *ways))


def _diagnosis(claim: Claim, fit: Fit, subject: Subject) -> Diagnosis:
    facts, action, repair = claim.facts, claim.action, None
    if action is not None:
        key_for = fit.weights.key_for
        steps = [step for move in claim.moves for step in _steps(move, fit)]
        steps += [rename(key_for(old), key_for(new)) for old, new in claim.entry_renames]
        if concerns_an_optimizer(claim, fit, subject.checkpoint):
            following = following_steps(claim, fit, subject.checkpoint)
            if following is None:
                facts = facts.replace(optimizer_follows=False)
                action += "; the optimizer's state does not follow"
            elif following:
                steps += following
                facts = facts.replace(optimizer_follows=True)
                action += ", and the optimizer's state alike"
        repair = Repair(claim.cost, action, tuple(steps))
    return mismatch(fit, claim.severity, _keys(claim, fit), facts, repair, claim.ways)


def _keys(claim: Claim, fit: Fit) -> tuple[str, ...]:
    """What the file lacks goes by its name in the model."""
    keys = [tensor.key for move in claim.moves for tensor in move.sources]
    for move in claim.moves:
        if claim.rule == "missing-key":
            keys += move.targets
        elif not move.sources:
            keys += map(fit.weights.key_for, move.targets)
    return tuple(dict.fromkeys(keys))


def _steps(move: Move, fit: Fit) -> list[Step]:
    sources = [tensor.key for tensor in move.sources]
    if not move.targets:
        return list(map(drop, sources))
    targets = [fit.weights.key_for(name) for name in move.targets]
    if move.same and move.formulas == tuple(sources):
        return [rename(*sources, *targets)]
    # A tensor that is changed where it stands may be renamed afterwards.
    formulas = dict(zip(sources if move.stays(fit.names) else targets, move.formulas, strict=True))
    reads = any(isinstance(term, str) for formula in move.formulas for term in terms_in(formula))
    return [compute(formulas, sources) if sources and reads else derive(formulas)]
