"""One function for each flag of `fix` that asks for a change. Each adds its rounds to the plan."""

from collections.abc import Mapping

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.steps import Action, Step, cast, configure, lossy, safe
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.repair.casting import tensors_to_cast
from checkpoint_doctor.repair.convert import conversion
from checkpoint_doctor.repair.drop_and_rename import drop_steps, rename_steps
from checkpoint_doctor.repair.extract import extraction
from checkpoint_doctor.repair.plan import PlannedChange
from checkpoint_doctor.repair.planner import Planner
from checkpoint_doctor.repair.recorded_ties import keys_to_ties, ties_to_keys
from checkpoint_doctor.repair.retag import staying_on_cpu


def record_plain(counts: Mapping[str, int], planner: Planner) -> None:
    """`counts` says how many objects of each kind became plain data as the input was opened."""
    if counts:
        kinds = list_text((count_text(n, kind) for kind, n in counts.items()), len(counts))
        planner.add_requested(f"turned {kinds} into plain data", [Step(Action.PLAIN)])
    elif planner.checkpoint.document is None and planner.checkpoint.pickle is not None:
        planner.notes.append("--plain changed nothing: it applies to a single pickle.")


def set_config_fields(fields: Mapping[str, object], planner: Planner) -> None:
    action = f"set {list_text(fields, 8)} in config.json"
    planner.add_requested(action, [configure("config.json", fields)])


def extract(planner: Planner) -> None:
    fit = planner.subject.fit
    repair, notes = extraction(planner.checkpoint, planner.key, fit.model if fit else None)
    if repair is not None:
        planner.add_round(PlannedChange(repair))
    planner.key = None
    planner.notes += notes


def drop_and_rename(planner: Planner) -> None:
    """Ties in safetensors' metadata become keys first, so that they can be renamed or dropped."""
    request, source = planner.request, FORMATS[planner.checkpoint.format]
    can_record = FORMATS[planner.target.format].keeps_metadata
    is_needed = source.keeps_metadata and (request.drops or request.renames or not can_record)
    if ties := recorded_ties(planner.checkpoint) if is_needed else {}:
        planner.add_requested("", ties_to_keys(ties))
    former = {new: old for old, new in planner.plan.fates().items() if new is not None}
    planner.add_requested(
        "dropped",
        [
            step
            for pattern in request.drops
            for step in drop_steps(planner.checkpoint, planner.scope(), pattern, former)
        ],
    )
    if request.renames:
        shown = list_text(f"{old} -> {new}" for old, new in request.renames)
        steps = rename_steps(planner.checkpoint, planner.scope(), request.renames)
        planner.add_requested(f"renamed ({shown})", steps)
    if ties and can_record:
        planner.add_requested("", keys_to_ties(planner.checkpoint))
    elif ties:
        planner.notes.append(f"Ties recorded in the metadata became keys again: {list_text(ties)}.")


def keys_beside_the_weights(planner: Planner) -> set[str]:
    if planner.request.dtype is None:
        return set()
    return {t.key for t in planner.checkpoint.tensors} - {t.key for t in planner.scope()}


def convert(planner: Planner) -> None:
    source, target, folder = planner.checkpoint.format, planner.target, planner.checkpoint.folder
    if source == target.format and not target.flat:
        return
    steps, notes = conversion(
        planner.checkpoint,
        FORMATS[target.format],
        flat=target.flat,
        may_drop_attributes=planner.request.extracts,
        keeps_nesting=bool(target.is_folder and folder and folder.components),
    )
    action = f"converted from {source} to {target.format}" if source != target.format else ""
    planner.add_round(PlannedChange(safe(action, steps)))
    planner.notes += notes
    planner.key = planner.key if planner.checkpoint.document is not None else None


def retag(planner: Planner, device: str) -> None:
    staying = staying_on_cpu(planner.checkpoint, device)
    moved = tuple(
        t.key
        for t in planner.checkpoint.tensors
        if t.device not in ("cpu" if t in staying else device, "meta")
    )
    for reason in dict.fromkeys(staying.values()):
        keys = [t.key for t in staying if staying[t] == reason]
        planner.notes.append(f"Tagged for the CPU, since {reason}: {list_text(keys)}.")
    step = Step(Action.RETAG, moved, moved, arguments=(("device", device),))
    planner.add_round(
        PlannedChange(safe(f"tagged for {device}" if moved else "", [step]), None, moved)
    )


def cast_floats(planner: Planner, beside: set[str]) -> bool:
    """`beside` are the keys that `--key` left out, before any conversion renamed them."""
    dtype, values = planner.request.dtype, planner.subject.values
    if dtype is None or values is None:
        return False
    fates = planner.plan.fates()
    spared = {fates.get(key, key) for key in beside}
    tensors = [tensor for tensor in planner.checkpoint.tensors if tensor.key not in spared]
    losses, notes = tensors_to_cast(planner.checkpoint, tensors, dtype, values)
    spoiled = {key: loss.example for key, loss in losses.items() if loss.overflowed}
    if spoiled and planner.request.accepts < Cost.LOSS:
        raise DoctorError(
            f"{planner.checkpoint.path}: values in {list_text(spoiled)} overflow {dtype}, such as "
            f"{next(iter(spoiled.values()))}. Nothing was written. Use a dtype with more "
            "range, or add --unsafe."
        )
    planner.notes += notes
    planner.add_requested(f"cast to {dtype}", (cast(key, dtype.name) for key in losses))
    if losses and FORMATS[planner.checkpoint.format].is_program:
        planner.notes.append("The code is as it was. Run it, since traced code may fix a dtype.")
    if spoiled:
        planner.add_round(
            PlannedChange(lossy(f"let values overflow {dtype}", ()), None, tuple(spoiled))
        )
    return bool(losses)
