"""Decides what to write: the edits that were asked for, then repairs until none is left."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from checkpoint_doctor.core.defects import Remedy
from checkpoint_doctor.core.edits import Drop, Edit, Repair, Rewrite, key_of
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Safety
from checkpoint_doctor.core.index import Checkpoint, Form, GroupKind, Tensor
from checkpoint_doctor.core.results import AppliedRepair
from checkpoint_doctor.core.suffixes import format_named_by
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.torch_load import DEFAULT_GLOBALS
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.repair import requested
from checkpoint_doctor.repair.apply import Fresh, apply_edits, derived
from checkpoint_doctor.repair.convert import converted, settled_for
from checkpoint_doctor.repair.extract import extracted, left_out
from checkpoint_doctor.repair.recorded_ties import with_ties_as_keys, with_ties_recorded
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.rules.diagnose import changes_keys, diagnose
from checkpoint_doctor.rules.interface import Diagnosis, Subject

Diagnoses = list[tuple[str, Diagnosis]]
# Given a predicted index and where its weights are, returns what the rules need.
Examine = Callable[[Checkpoint, str | None], Subject]

# One repair can uncover another, as when a rename lets shapes be compared; never many in a row.
_MOST_ROUNDS = 8


@dataclass(slots=True)
class Plan:
    checkpoint: Checkpoint
    # Where the weights sit in the output, if the user said so.
    key: str | None
    repairs: list[AppliedRepair] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the rules say of the predicted output.
    remaining: Diagnoses = field(default_factory=list)
    # Damage whose tensors were left out.
    losses: Diagnoses = field(default_factory=list)

    def record(
        self,
        action: str,
        keys: Iterable[str] = (),
        rule: str | None = None,
        safety: Safety = Safety.SAFE,
    ) -> None:
        self.repairs.append(
            AppliedRepair(rule=rule, safety=safety, action=action, keys=tuple(keys))
        )


def blocking(diagnoses: Diagnoses, request: Request) -> Diagnoses:
    """Return the damage that forbids writing anything. Ignoring its rule does not lift that."""
    return [
        (rule, diagnosis)
        for rule, diagnosis in diagnoses
        if diagnosis.remedy not in (None, Remedy.REWRITE)
        and not (diagnosis.remedy is Remedy.SALVAGE and request.salvage)
        and not (diagnosis.repair is not None and request.unsafe)
    ]


def make_plan(
    subject: Subject, diagnoses: Diagnoses, request: Request, examine: Examine, fresh: Fresh
) -> Plan:
    source, values = subject.checkpoint, subject.values
    assert values is not None
    plan = Plan(replace(source, defects=[], shadowed=[], storages=[], neighbours=()), request.key)
    _mend_container(plan, diagnoses)
    if request.extract:
        _extract(plan, subject)
    target = FORMATS[request.format]
    with _recorded_ties_as_keys(plan, request):
        _apply_requested_edits(plan, request, values)
    if target.name != source.format or request.flat:
        plan.checkpoint = converted(plan.checkpoint, target, flat=request.flat, notes=plan.notes)
        plan.key = plan.key if plan.checkpoint.document is not None else None
    if target.name != source.format:
        plan.record(f"converted from {source.format} to {target.name}")
    unchanged = not plan.repairs and format_named_by(request.path) == format_named_by(source.path)
    plan.remaining = diagnoses if unchanged else []
    _repair_until_settled(plan, request, examine, fresh, subject if unchanged else None)
    if plan.repairs or request.flat:
        plan.checkpoint = settled_for(plan.checkpoint, target)
    return plan


def _mend_container(plan: Plan, diagnoses: Diagnoses) -> None:
    for rule, diagnosis in diagnoses:
        if diagnosis.remedy is Remedy.SALVAGE:
            lost = set(diagnosis.keys)
            drops = [Drop(t) for t in plan.checkpoint.tensors if t.key in lost]
            plan.checkpoint = apply_edits(plan.checkpoint, drops)
            plan.record("left out what is lost or damaged", diagnosis.keys, rule, Safety.UNSAFE)
            plan.losses.append(
                (
                    rule,
                    diagnosis._replace(
                        hint="These are not in the output. Only a new copy has them."
                    ),
                )
            )
        elif diagnosis.remedy is not None and diagnosis.repair is not None:
            plan.record(diagnosis.repair.action, diagnosis.keys, rule, diagnosis.repair.safety)
    if plan.losses:
        verified = FORMATS[plan.checkpoint.format].has_checksums
        plan.notes.append(
            "What was kept matches its checksums, where the file has any."
            if verified
            else "The format has no checksums, so completeness is all that could be checked."
        )


def _extract(plan: Plan, subject: Subject) -> None:
    before = plan.checkpoint
    weights = locate_weights(before, plan.key, subject.fit.model if subject.fit else None)
    packed = any(t.form is Form.QUANTIZED and "/#state/" in t.key for t in before.tensors)
    if packed and weights.group.kind is not GroupKind.MAPPING:
        raise DoctorError(
            f"{before.path} is a whole quantized model, whose state dict only its own code can "
            "make. If you trust the file, load it and save model.state_dict()."
        )
    weights.require_unambiguous(before.path)
    if not weights.tensors:
        raise DoctorError(
            f"{before.path} holds no state dict of tensors to extract. `ckpt-doctor inspect` shows "
            "what it holds; --key names a place."
        )
    after = extracted(before, weights)
    lost = [name for name in left_out(before, after) if name != weights.path]
    # A flat file may still name classes, such as a tensor subclass, that a state dict need not.
    unusual = before.pickle is not None and not DEFAULT_GLOBALS.issuperset(before.pickle.globals)
    if lost or unusual or after.tensors != before.tensors:
        plan.checkpoint = after
        action = f"extracted the weights{weights.path and ' from '}{weights.path}"
        plan.record(action + (f", leaving out {list_text(lost, 6)}" if lost else ""))
    plan.key = None


@contextmanager
def _recorded_ties_as_keys(plan: Plan, request: Request) -> Iterator[None]:
    """A recorded tie is a key to whoever renames or drops keys, and to any other format."""
    ties = recorded_ties(plan.checkpoint) if FORMATS[plan.checkpoint.format].keeps_metadata else {}
    can_record = FORMATS[request.format].keeps_metadata
    if not ties or (can_record and not (request.drops or request.renames)):
        yield
        return
    plan.checkpoint = with_ties_as_keys(plan.checkpoint)
    yield
    if can_record:
        plan.checkpoint = with_ties_recorded(plan.checkpoint)
    else:
        plan.notes.append(f"Ties recorded in the metadata became keys again: {list_text(ties)}.")


def _apply_requested_edits(plan: Plan, request: Request, values: Values) -> None:
    def scope() -> list[Tensor]:
        if plan.key is None:
            return plan.checkpoint.tensors
        return list(locate_weights(plan.checkpoint, plan.key, None).tensors.values())

    def apply(action: str, edits: Iterable[Edit], safety: Safety = Safety.SAFE) -> None:
        if edits := list(edits):
            plan.record(action, map(key_of, edits), None, safety)
            plan.checkpoint = apply_edits(plan.checkpoint, edits)

    apply(
        "dropped",
        [e for glob in request.drops for e in requested.drop_edits(plan.checkpoint, scope(), glob)],
    )
    if request.renames:
        shown = list_text(f"{old} -> {new}" for old, new in request.renames)
        apply(
            f"renamed ({shown})", requested.rename_edits(plan.checkpoint, scope(), request.renames)
        )
    if request.dtype is not None:
        casts = requested.cast_edits(plan.checkpoint, scope(), request.dtype)
        casts = requested.without_harm_to_optimizers(plan.checkpoint, casts, values, plan.notes)
        spoiled, problem = requested.overflowing(casts, values)
        if spoiled and not request.unsafe:
            raise DoctorError(
                f"{plan.checkpoint.path}: {problem}. Nothing was written. Use a dtype with more "
                "range, or add --unsafe."
            )
        apply(f"cast to {request.dtype}", casts)
        if casts and plan.checkpoint.format == "torchscript":
            plan.notes.append("The code is as it was. Run it, since traced code may fix a dtype.")
        if spoiled:
            plan.record(f"let values overflow {request.dtype}", spoiled, None, Safety.UNSAFE)
    if request.map_location is not None:
        _retag(plan, request.map_location)


def _retag(plan: Plan, device: str) -> None:
    checkpoint = plan.checkpoint
    moved = {
        t: derived(t, device=device) for t in checkpoint.tensors if t.device not in (device, "meta")
    }
    plan.checkpoint = replace(
        checkpoint, retag=device, tensors=[moved.get(t, t) for t in checkpoint.tensors]
    )
    if moved:
        plan.record(f"tagged for {device}", (tensor.key for tensor in moved))


def _repair_until_settled(
    plan: Plan, request: Request, examine: Examine, fresh: Fresh, subject: Subject | None
) -> None:
    """`subject` is the input's, where the plan does not differ from the input yet."""
    done: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        if subject is None:
            subject = examine(replace(plan.checkpoint, path=request.path), plan.key)
            plan.remaining = diagnose(subject)
        # Rules about the container see the input's until it is written, so they count once.
        plan.remaining = [
            (r, d) for r, d in plan.remaining if r not in done or not _only_rewrites(d.repair)
        ]
        edits: list[Edit] = []
        for rule, diagnosis in plan.remaining:
            repair = _wanted_repair(rule, diagnosis, request)
            if repair is not None:
                if subject.fit is not None and changes_keys(diagnosis):
                    subject.fit.weights.require_unambiguous(plan.checkpoint.path)
                keys = (k for k in diagnosis.keys if not request.selection.ignores_key(rule, k))
                plan.record(repair.action, keys, rule, repair.safety)
                edits += repair.edits
                done.add(rule)
        if not edits:
            return
        plan.checkpoint, subject = apply_edits(plan.checkpoint, edits, fresh), None
    raise DoctorError(
        f"{plan.checkpoint.path}: the repairs do not settle. This is a bug in ckpt-doctor."
    )


def _wanted_repair(rule: str, diagnosis: Diagnosis, request: Request) -> Repair | None:
    """Return the diagnosis's repair, less what the user has not allowed or has ignored."""
    repair, selection = diagnosis.repair, request.selection
    if repair is None or not selection.wants(rule):
        return None
    if repair.safety is Safety.UNSAFE and not request.unsafe:
        return None
    edits = tuple(edit for edit in repair.edits if not selection.ignores_key(rule, key_of(edit)))
    return replace(repair, edits=edits) if edits else None


def _only_rewrites(repair: Repair | None) -> bool:
    return repair is not None and all(isinstance(edit, Rewrite) for edit in repair.edits)
