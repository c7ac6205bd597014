"""Tells which saves of a run training could go on from, by their files alone."""

from dataclasses import replace

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.neighbours import Neighbours
from checkpoint_doctor.diagnosis.series.saves import Save, opened
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.rules.diagnose import as_finding, diagnose
from checkpoint_doctor.rules.registry import RULES

_RULES = (RULES["cannot-resume"], RULES["optimizer-mismatch"])


def obstacles(save: Save, options: Options, neighbours: Neighbours) -> tuple[Finding, ...]:
    whole = save.folder or save.weights
    with locate(whole.path) as place:
        checkpoint = neighbours.completed(opened(whole, place), place)
        subject = Examiner(replace(options, resume=True)).subject(checkpoint, None, None)
        found = [options.selection.narrow(as_finding(*item)) for item in diagnose(subject, _RULES)]
    return tuple(finding for finding in found if finding and finding.severity is not Severity.INFO)
