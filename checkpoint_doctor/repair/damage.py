"""What `fix` does about damage: it refuses, salvages what is intact, or rewrites the container."""

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.findings import Caveat
from checkpoint_doctor.core.steps import REWRITE, Repair, drop
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.planner import Planner
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.rules.interface import Diagnoses


def blocking(diagnoses: Diagnoses, request: Request) -> Diagnoses:
    """Return the damage that forbids writing anything. Ignoring its rule does not lift that."""
    return [
        (rule, diagnosis)
        for rule, diagnosis in diagnoses
        if diagnosis.remedy not in (None, Remedy.REWRITE)
        and not (diagnosis.remedy is Remedy.SALVAGE and request.salvage)
        and not (diagnosis.repair is not None and diagnosis.repair.cost <= request.accepts)
    ]


def repair_container(planner: Planner, diagnoses: Diagnoses) -> None:
    for rule, diagnosis in diagnoses:
        if diagnosis.remedy is Remedy.SALVAGE:
            present = {tensor.key for tensor in planner.checkpoint.tensors}
            steps = (
                *(drop(key) for key in dict.fromkeys(diagnosis.keys) if key in present),
                REWRITE,
            )
            action = "left out what is lost or damaged"
            caveat = Caveat.LEFT_OUT
            if rule == Fault.PIECE:
                action, caveat = "took one piece alone", Caveat.PIECE_ALONE
            repair = Repair(Cost.DAMAGED_TENSORS, action, steps)
            planner.add_round(PlannedChange(repair, rule, diagnosis.keys, incidental=True))
            planner.losses.append((rule, diagnosis._replace(caveat=caveat)))
        elif diagnosis.remedy is not None and diagnosis.repair is not None:
            planner.add_round(
                PlannedChange(diagnosis.repair, rule, diagnosis.keys, incidental=True)
            )
    if planner.losses and not FORMATS[planner.checkpoint.format].has_checksums:
        planner.notes.append("The format has no checksums, so what was kept may be damaged too.")
