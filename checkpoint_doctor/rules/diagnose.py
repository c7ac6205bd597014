"""Runs every rule on a subject."""

from collections.abc import Iterable

from checkpoint_doctor.core.edits import Alias, Drop, Fill, Rename
from checkpoint_doctor.core.findings import LEVELS, Finding
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.registry import RULES


def diagnose(
    subject: Subject, rules: Iterable[Rule] = RULES.values()
) -> list[tuple[str, Diagnosis]]:
    """Return each diagnosis with its rule's name, the most severe first."""
    if subject.checkpoint.piece is not None:
        # All that the other pieces hold would be called missing or misshapen.
        rules = [rule for rule in rules if not rule.needs_model]
    found = [(rule.name, _as_feasible(d, subject)) for rule in rules for d in rule.check(subject)]
    return sorted(found, key=lambda item: -LEVELS.index(item[1].severity))


def changes_keys(diagnosis: Diagnosis) -> bool:
    edits = diagnosis.repair.edits if diagnosis.repair else ()
    return any(isinstance(edit, Rename | Alias | Fill | Drop) for edit in edits)


def _as_feasible(diagnosis: Diagnosis, subject: Subject) -> Diagnosis:
    if subject.fit is None or subject.fit.weights.editable or not changes_keys(diagnosis):
        return diagnosis
    hint = f"{diagnosis.hint} Add --extract, since the keys of a saved object cannot be changed."
    return diagnosis._replace(repair=None, hint=hint)


def as_finding(rule: str, diagnosis: Diagnosis) -> Finding:
    return Finding(
        rule=rule,
        severity=diagnosis.severity,
        side=diagnosis.side,
        keys=diagnosis.keys,
        message=diagnosis.message,
        hint=diagnosis.hint,
        repair=diagnosis.repair.safety if diagnosis.repair else None,
        locations=diagnosis.locations,
    )
