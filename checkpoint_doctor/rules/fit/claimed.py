"""Reports the claims that `matching/` has made, with the steps of their repairs."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Side
from checkpoint_doctor.core.steps import Repair, Step, compute, derive, drop, rename, terms_in
from checkpoint_doctor.matching.claims import Claim, Move
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.following import concerns_an_optimizer, following_steps
from checkpoint_doctor.rules.interface import Check, Diagnosis, Subject


def claims_of(rule: str) -> Check:
    """Return a check that reports the claims made for a rule."""

    def check(subject: Subject) -> Iterator[Diagnosis]:
        if subject.fit is not None:
            claims = (claim for claim in subject.fit.claims if claim.rule == rule)
            yield from (_diagnosis(claim, subject.fit, subject) for claim in claims)

    return check


def _diagnosis(claim: Claim, fit: Fit, subject: Subject) -> Diagnosis:
    hint, action, repair = claim.hint, claim.action, None
    if action is not None:
        key_for = fit.weights.key_for
        steps = [step for move in claim.moves for step in _steps(move, fit)]
        steps += [rename(key_for(old), key_for(new)) for old, new in claim.entry_renames]
        if concerns_an_optimizer(claim, fit, subject.checkpoint):
            following = following_steps(claim, fit, subject.checkpoint)
            if following is None:
                hint += " The optimizer's state does not follow, so resume with a fresh optimizer."
                action += "; the optimizer's state does not follow"
            elif following:
                steps += following
                hint += " The optimizer's state follows its parameters."
                action += ", and the optimizer's state alike"
        repair = Repair(claim.cost, action, tuple(steps))
    return Diagnosis(
        claim.severity,
        Side.PAIR,
        _keys(claim, fit),
        claim.message,
        hint,
        repair,
        ways=claim.ways,
        suggests_arguments=claim.suggests_arguments,
    )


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
