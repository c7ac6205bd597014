"""Runs every rule on a subject."""

from collections.abc import Iterable

from checkpoint_doctor.core.defects import Remedy
from checkpoint_doctor.core.facts import Reader
from checkpoint_doctor.core.findings import LEVELS, Caveat, Finding
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.core.policy import Policy
from checkpoint_doctor.core.steps import Action
from checkpoint_doctor.core.ways import Cost, Way
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Rule, Subject
from checkpoint_doctor.rules.registry import FOLDERS, RULES

# These also judge a file for which there is no model.
_FIT_WITHOUT_MODEL = ("ungathered-shards", "optimizer-mismatch")


def diagnose(subject: Subject, rules: Iterable[Rule] | None = None) -> Diagnoses:
    """Return each diagnosis with its rule's name, the most severe first."""
    if rules is None:
        rules = [RULES[name] for name in names_for(subject)]
    kind = subject.checkpoint.bundle.kind if subject.checkpoint.bundle else None
    rules = [rule for rule in rules if not rule.bundles or kind in rule.bundles]
    if subject.checkpoint.piece is not None:
        # All that the other pieces hold would be called missing or misshapen.
        rules = [
            rule
            for rule in rules
            if not rule.needs_model or (subject.forward and FOLDERS[rule.name] == "running")
        ]
    found = [(rule.name, _as_feasible(d, subject)) for rule in rules for d in rule.check(subject)]
    return sorted(found, key=lambda item: -LEVELS.index(item[1].severity))


def names_for(subject: Subject) -> list[str]:
    """Leave out the rules that have nothing to look at, so that they need not be imported."""
    applies = {
        "fit": subject.fit is not None,
        "running": bool(subject.forward or subject.parting),
        "policy": subject.policy != Policy(),
        "series": False,
        "program": False,
    }
    return [
        name
        for name, folder in FOLDERS.items()
        if applies.get(folder, True) or name in _FIT_WITHOUT_MODEL
    ]


def _as_feasible(diagnosis: Diagnosis, subject: Subject) -> Diagnosis:
    """Take back a repair that cannot be made in this file."""
    repair, fit = diagnosis.repair, subject.fit
    if repair is None or fit is None:
        return diagnosis
    read = {key for step in repair.steps if step.action is Action.COMPUTE for key in step.sources}
    if read and any(t.key in read and t.form is not Form.DENSE for t in subject.tensors):
        return diagnosis._replace(repair=None, caveat=Caveat.NOT_DENSE)
    if fit.weights.editable or not repair.changes_keys:
        return diagnosis
    way = Way(extract=True, cost=max(repair.cost, Cost.EXTRAS))
    return diagnosis._replace(repair=None, caveat=Caveat.NEEDS_EXTRACT, ways=(*diagnosis.ways, way))


def as_finding(rule: str, diagnosis: Diagnosis, reader: Reader = Reader.FILE) -> Finding:
    return Finding(
        rule=rule,
        severity=diagnosis.severity,
        side=diagnosis.side,
        keys=diagnosis.keys,
        repair=diagnosis.repair.safety if diagnosis.repair else None,
        locations=diagnosis.locations,
        facts=diagnosis.facts,
        reader=reader,
        caveat=diagnosis.caveat,
        part=diagnosis.part,
        offers_fix=bool(diagnosis.repair or diagnosis.ways) or diagnosis.remedy is Remedy.SALVAGE,
    )
