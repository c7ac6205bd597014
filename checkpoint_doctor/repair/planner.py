"""Decides what to write: the edits that were asked for, then repairs until none is left."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Storage, Tensor, View
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.steps import (
    REWRITE,
    Action,
    Repair,
    Step,
    cast,
    configure,
    drop,
    lossy,
    safe,
)
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.formats.naming import format_named_by
from checkpoint_doctor.formats.pickled.plain.index import made_plain
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.formats.safetensors import recorded_ties
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.repair import requested
from checkpoint_doctor.repair.apply import apply_steps
from checkpoint_doctor.repair.bind import Fresh, fresh_values
from checkpoint_doctor.repair.casting import tensors_to_cast
from checkpoint_doctor.repair.configs import stating_the_dtype, without_the_quantizer
from checkpoint_doctor.repair.convert import conversion, settling
from checkpoint_doctor.repair.extract import extraction
from checkpoint_doctor.repair.plan import Change, Plan, Stage
from checkpoint_doctor.repair.recorded_ties import keys_to_ties, ties_to_keys
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.retag import staying_on_cpu
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Subject

# One repair can uncover another, as when a rename lets shapes be compared; never many in a row.
_MOST_ROUNDS = 12
# Given an index and where its weights are: the repairs that make them another model's, and notes.
Port = Callable[[Checkpoint, str | None], tuple[list[Repair], list[str]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Judge:
    """How the planner asks what the rules would say of a checkpoint that is not written yet."""

    # Takes an index, and where its weights are if the user said so.
    examine: Callable[[Checkpoint, str | None], Subject]
    fresh: Fresh
    selection: Selection
    key: str | None
    port: Port | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """A plan, and the checkpoint that it leads to."""

    plan: Plan
    checkpoint: Checkpoint
    # Where the weights sit in it, if the user said so.
    key: str | None
    notes: tuple[str, ...]
    # What the rules say of it. Only the written file can tell about its container.
    remaining: Diagnoses
    # Damage whose tensors were left out.
    losses: Diagnoses
    # The storages that hold values of the freshly built model.
    untrained: frozenset[Storage | None]
    # One for each round, if a recipe is to be saved.
    stages: tuple[Stage, ...] = ()


def blocking(diagnoses: Diagnoses, request: Request) -> Diagnoses:
    """Return the damage that forbids writing anything. Ignoring its rule does not lift that."""
    return [
        (rule, diagnosis)
        for rule, diagnosis in diagnoses
        if diagnosis.remedy not in (None, Remedy.REWRITE)
        and not (diagnosis.remedy is Remedy.SALVAGE and request.salvage)
        and not (diagnosis.repair is not None and diagnosis.repair.cost <= request.accepts)
    ]


def make_draft(
    subject: Subject, diagnoses: Diagnoses, request: Request, target: Target, judge: Judge
) -> Draft:
    planner = Planner(subject, request, target, judge)
    if request.plain:
        planner.make_plain()
    planner.mend_container(diagnoses)
    if request.adapter is not None:
        planner.merge(request.adapter)
    if fields := request.config_fields:
        action = f"set {list_text(fields, 8)} in config.json"
        planner.add_requested(action, [configure("config.json", fields)])
    if request.recipe is not None:
        from checkpoint_doctor.repair.recipes.replay import replay

        replay(request.recipe, planner)
    if request.extract:
        planner.extract()
    if judge.port is not None:
        planner.port(judge.port)
    planner.drop_and_rename()
    beside = planner.keys_beside_the_weights()
    planner.convert()
    if request.map_location is not None:
        planner.retag(request.map_location)
    same_suffix = format_named_by(target.path) == format_named_by(subject.checkpoint.path)
    planner.repair_until_settled(
        (subject, diagnoses) if same_suffix and not planner.rounds else None
    )
    # The cast comes last, so that it reaches what the repairs add, and they see exact values.
    if planner.cast(beside):
        planner.repair_until_settled(None)
    return planner.finish()


class Planner:
    def __init__(self, subject: Subject, request: Request, target: Target, judge: Judge) -> None:
        self.subject, self.request, self.target, self.judge = subject, request, target, judge
        self.checkpoint = replace(
            subject.checkpoint, defects=[], shadowed=[], storages=[], neighbours=()
        )
        self.key = judge.key
        self.rounds: list[tuple[Change, ...]] = []
        self.stages: list[Stage] = []
        self.notes: list[str] = []
        self.remaining: Diagnoses = []
        self.losses: Diagnoses = []
        self.untrained: set[Storage | None] = set()

    @property
    def plan(self) -> Plan:
        return Plan(tuple(self.rounds))

    def add_round(self, *changes: Change) -> Mapping[str, View]:
        """Return the values that it took from the freshly built model."""
        steps = [step for change in changes for step in change.repair.steps]
        untrained = fresh_values(steps, self.judge.fresh)
        self.untrained.update(view.storage for view in untrained.values())
        before, self.checkpoint = self.checkpoint, apply_steps(self.checkpoint, steps, untrained)
        self.rounds.append(changes)
        if self.request.save_recipe is not None:
            self.stages.append(Stage(before, untrained, self.checkpoint))
        return untrained

    def add_requested(self, action: str, steps: Iterable[Step]) -> None:
        if steps := list(dict.fromkeys(steps)):
            keys = tuple(key for step in steps for key in step.keys)
            self.add_round(Change(safe(action, steps), None, keys))

    def make_plain(self) -> None:
        self.checkpoint = made_plain(self.checkpoint)
        if counts := self.checkpoint.made_plain:
            kinds = list_text((count_text(count, kind) for kind, count in counts), len(counts))
            self.add_round(Change(safe(f"turned {kinds} into plain data", [Step(Action.PLAIN)])))
        elif self.checkpoint.document is None and self.checkpoint.pickle is not None:
            self.notes.append("--plain changed nothing: it applies to a single pickle.")

    def mend_container(self, diagnoses: Diagnoses) -> None:
        for rule, diagnosis in diagnoses:
            if diagnosis.remedy is Remedy.SALVAGE:
                present = {tensor.key for tensor in self.checkpoint.tensors}
                steps = (
                    *(drop(key) for key in dict.fromkeys(diagnosis.keys) if key in present),
                    REWRITE,
                )
                action = "left out what is lost or damaged"
                hint = "These are not in the output. Only a new copy has them."
                if rule == Fault.PIECE:
                    action, hint = "took one piece alone", "The output lacks what the others hold."
                repair = Repair(Cost.DAMAGED_TENSORS, action, steps)
                self.add_round(Change(repair, rule, diagnosis.keys, incidental=True))
                self.losses.append((rule, diagnosis._replace(hint=hint)))
            elif diagnosis.remedy is not None and diagnosis.repair is not None:
                self.add_round(Change(diagnosis.repair, rule, diagnosis.keys, incidental=True))
        if self.losses:
            self.notes.append(
                "What was kept matches its checksums, where the file has any."
                if FORMATS[self.checkpoint.format].has_checksums
                else "The format has no checksums, so completeness is all that could be checked."
            )

    def merge(self, adapter: Checkpoint) -> None:
        from checkpoint_doctor.repair.merging.plan import merging

        assert self.subject.values is not None
        changes, notes = merging(self.checkpoint, adapter, self.subject.values, self.request.dtype)
        self.add_round(*(changes if self.target.is_folder else changes[:1]))
        if changes[1:] and not self.target.is_folder:
            notes.append(f"To load this file, also {changes[1].repair.action}, as a folder would.")
        self.notes += notes

    def extract(self) -> None:
        fit = self.subject.fit
        repair, notes = extraction(self.checkpoint, self.key, fit.model if fit else None)
        if repair is not None:
            self.add_round(Change(repair))
        self.key, self.notes = None, self.notes + notes

    def port(self, port: Port) -> None:
        repairs, notes = port(self.checkpoint, self.key)
        self.add_round(
            *(Change(r, None, tuple(k for s in r.steps for k in s.keys)) for r in repairs)
        )
        self.notes += notes

    def scope(self) -> list[Tensor]:
        if self.key is None:
            return list(self.checkpoint.tensors)
        return list(locate_weights(self.checkpoint, self.key, None).tensors.values())

    def drop_and_rename(self) -> None:
        """A tie that safetensors only records must be a key to be renamed, dropped or moved."""
        request, own = self.request, FORMATS[self.checkpoint.format]
        can_record = FORMATS[self.target.format].keeps_metadata
        is_needed = own.keeps_metadata and (request.drops or request.renames or not can_record)
        if ties := recorded_ties(self.checkpoint) if is_needed else {}:
            self.add_requested("", ties_to_keys(ties))
        former = {new: old for old, new in self.plan.fates().items() if new is not None}
        self.add_requested(
            "dropped",
            [
                step
                for pattern in request.drops
                for step in requested.drop_steps(self.checkpoint, self.scope(), pattern, former)
            ],
        )
        if request.renames:
            shown = list_text(f"{old} -> {new}" for old, new in request.renames)
            steps = requested.rename_steps(self.checkpoint, self.scope(), request.renames)
            self.add_requested(f"renamed ({shown})", steps)
        if ties and can_record:
            self.add_requested("", keys_to_ties(self.checkpoint))
        elif ties:
            self.notes.append(
                f"Ties recorded in the metadata became keys again: {list_text(ties)}."
            )

    def keys_beside_the_weights(self) -> set[str]:
        if self.request.dtype is None:
            return set()
        return {t.key for t in self.checkpoint.tensors} - {t.key for t in self.scope()}

    def convert(self) -> None:
        source, target, folder = self.checkpoint.format, self.target, self.checkpoint.folder
        if source == target.format and not target.flat:
            return
        steps, notes = conversion(
            self.checkpoint,
            FORMATS[target.format],
            flat=target.flat,
            may_shed=self.request.extracts,
            keeps_nesting=bool(target.is_folder and folder and folder.components),
        )
        action = f"converted from {source} to {target.format}" * (source != target.format)
        self.add_round(Change(safe(action, steps)))
        self.notes += notes
        self.key = self.key if self.checkpoint.document is not None else None

    def retag(self, device: str) -> None:
        staying = staying_on_cpu(self.checkpoint, device)
        moved = tuple(
            t.key
            for t in self.checkpoint.tensors
            if t.device not in ("cpu" if t in staying else device, "meta")
        )
        for reason in dict.fromkeys(staying.values()):
            keys = [t.key for t, own in staying.items() if own == reason]
            self.notes.append(f"Tagged for the CPU, since {reason}: {list_text(keys)}.")
        step = Step(Action.RETAG, moved, moved, arguments=(("device", device),))
        self.add_round(Change(safe(f"tagged for {device}" * bool(moved), [step]), None, moved))

    def cast(self, beside: set[str]) -> bool:
        """`beside` are the keys that `--key` left out, before any conversion renamed them."""
        dtype, values = self.request.dtype, self.subject.values
        if dtype is None or values is None:
            return False
        fates = self.plan.fates()
        spared = {fates.get(key, key) for key in beside}
        tensors = [tensor for tensor in self.checkpoint.tensors if tensor.key not in spared]
        losses, notes = tensors_to_cast(self.checkpoint, tensors, dtype, values)
        spoiled = {key: loss.example for key, loss in losses.items() if loss.overflowed}
        if spoiled and self.request.accepts < Cost.LOSS:
            raise DoctorError(
                f"{self.checkpoint.path}: values in {list_text(spoiled)} overflow {dtype}, such as "
                f"{next(iter(spoiled.values()))}. Nothing was written. Use a dtype with more "
                "range, or add --unsafe."
            )
        self.notes += notes
        self.add_requested(f"cast to {dtype}", (cast(key, dtype.name) for key in losses))
        if losses and FORMATS[self.checkpoint.format].is_program:
            self.notes.append("The code is as it was. Run it, since traced code may fix a dtype.")
        if spoiled:
            self.add_round(Change(lossy(f"let values overflow {dtype}", ()), None, tuple(spoiled)))
        return bool(losses)

    def repair_until_settled(self, known: tuple[Subject, Diagnoses] | None) -> None:
        """`known` is what the rules said of the input, if the plan has not changed that yet."""
        for _ in range(_MOST_ROUNDS):
            if known is None:
                predicted = replace(self.checkpoint, path=self.target.path)
                subject = self.judge.examine(predicted, self.key)
                known = subject, diagnose(subject)
            (subject, diagnoses), known = known, None
            # A finding about the container stays until the file is written. Mend it only once.
            done = {change.rule for change in self.plan.changes}
            self.remaining = [(r, d) for r, d in diagnoses if r not in done or not _rewrites(d)]
            changes = [change for item in self.remaining if (change := self.wanted(*item))]
            if not changes:
                return
            # A guess is made on what is proved, and values are given up only after both.
            cheapest = min(change.repair.cost for change in changes)
            changes = [change for change in changes if change.repair.cost is cheapest]
            if subject.fit is not None and any(change.repair.changes_keys for change in changes):
                subject.fit.weights.require_unambiguous(self.checkpoint.path)
            self.add_round(*changes)
        raise DoctorError(
            f"{self.checkpoint.path}: the repairs do not settle. This is a bug in ckpt-doctor."
        )

    def wanted(self, rule: str, diagnosis: Diagnosis) -> Change | None:
        """Return the diagnosis's repair, less what the user has not allowed or has ignored."""
        repair, selection = diagnosis.repair, self.judge.selection
        if repair is None or not selection.wants(rule) or repair.cost > self.request.accepts:
            return None
        if self.request.recipe is not None and rule in self.request.recipe.leave:
            return None

        if not self.target.is_folder and any(s.action is Action.CONFIGURE for s in repair.steps):
            return None

        def heard(keys: Iterable[str]) -> tuple[str, ...]:
            return tuple(key for key in keys if not selection.ignores_key(rule, key))

        steps = tuple(step for step in repair.steps if heard(step.keys) == step.keys)
        return Change(replace(repair, steps=steps), rule, heard(diagnosis.keys)) if steps else None

    def finish(self) -> Draft:
        casts = (s for steps in self.plan.steps() for s in steps if s.action is Action.CAST)
        dtypes = {step.argument("dtype") for step in casts}
        dtypes |= {self.request.dtype.name} if self.request.dtype else set()
        if dtypes and self.target.is_folder:
            for repair in list(stating_the_dtype(self.checkpoint, dtypes)):
                self.add_round(Change(repair, incidental=True))
        made = (s for steps in self.plan.steps() for s in steps if s.action is Action.COMPUTE)
        # Dequantizing computes a weight from codes and scales. A mere cast leaves the scales.
        if self.target.is_folder and any(len(step.sources) > 1 for step in made):
            for repair in list(without_the_quantizer(self.subject.checkpoint, self.checkpoint)):
                self.add_round(Change(repair, incidental=True))
        if self.plan.changes or self.target.flat:
            steps = settling(self.checkpoint, FORMATS[self.target.format])
            if steps:
                self.add_round(Change(safe("", steps), incidental=True))
        if self.target.regrouping:
            self.add_round(Change(safe(self.target.regrouping, [REWRITE])))
        return Draft(
            plan=self.plan,
            checkpoint=self.checkpoint,
            key=self.key,
            notes=tuple(self.notes),
            remaining=self.remaining,
            losses=self.losses,
            untrained=frozenset(self.untrained),
            stages=tuple(self.stages),
        )


def _rewrites(diagnosis: Diagnosis) -> bool:
    return diagnosis.repair is not None and set(diagnosis.repair.steps) <= {REWRITE}
