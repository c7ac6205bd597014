"""A plan in the making: the rounds so far, the checkpoint they lead to, and the rules' repairs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Tensor, View
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.steps import REWRITE, Action, Step, safe
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.repair.apply import apply_steps
from checkpoint_doctor.repair.bind import Fresh, fresh_values
from checkpoint_doctor.repair.plan import Plan, PlannedChange
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.repair.target import Target
from checkpoint_doctor.rules.diagnose import diagnose
from checkpoint_doctor.rules.interface import Diagnoses, Diagnosis, Subject

# One repair can uncover another, as when a rename lets shapes be compared. Such chains are short.
_MOST_ROUNDS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Judge:
    """How the planner asks what the rules would say of a checkpoint that is not written yet."""

    # Takes an index, and where its weights are if the user said so.
    examine: Callable[[Checkpoint, str | None], Subject]
    fresh: Fresh
    selection: Selection
    key: str | None


class Planner:
    def __init__(self, subject: Subject, request: Request, target: Target, judge: Judge) -> None:
        self.subject, self.request, self.target, self.judge = subject, request, target, judge
        self.checkpoint = self.start = replace(
            subject.checkpoint, defects=[], shadowed=[], storages=[], neighbours=()
        )
        # The files beside the weights that can be copied from the input's folder.
        self.input_parts = set(self.start.bundle.parts if self.start.bundle else ())
        self.key = judge.key
        self.rounds: list[tuple[PlannedChange, ...]] = []
        self.notes: list[str] = []
        self.remaining: Diagnoses = []
        self.losses: Diagnoses = []
        self.untrained: list[Mapping[str, View]] = []

    @property
    def plan(self) -> Plan:
        return Plan(tuple(self.rounds))

    def add_round(self, *changes: PlannedChange) -> Mapping[str, View]:
        """Return the values that it took from the freshly built model."""
        steps = [step for change in changes for step in change.repair.steps]
        untrained = fresh_values(steps, self.judge.fresh)
        self.checkpoint = apply_steps(self.checkpoint, steps, untrained)
        self.rounds.append(changes)
        self.untrained.append(untrained)
        return untrained

    def add_requested(self, action: str, steps: Iterable[Step]) -> None:
        repair = safe(action, dict.fromkeys(steps))
        if repair.steps:
            self.add_round(PlannedChange(repair, None, repair.keys))

    def scope(self) -> list[Tensor]:
        """Return the tensors that flags act on: those under `--key`, or else all."""
        if self.key is None:
            return list(self.checkpoint.tensors)
        return list(locate_weights(self.checkpoint, self.key, None).tensors.values())

    def repair_until_settled(self, known: tuple[Subject, Diagnoses] | None) -> None:
        """`known` is what the rules said of the input, if the plan has not changed that yet."""
        for _ in range(_MOST_ROUNDS):
            if known is None:
                predicted = replace(self.checkpoint, path=self.target.path)
                subject = self.judge.examine(predicted, self.key)
                known = subject, diagnose(subject)
            (subject, diagnoses), known = known, None
            # A finding about the container stays until the file is written. Repair it once.
            done = {change.rule for change in self.plan.changes}
            self.remaining = [(r, d) for r, d in diagnoses if r not in done or not _rewrites(d)]
            changes = [change for item in self.remaining if (change := self.wanted(*item))]
            if not changes:
                return
            # Safe repairs come first, then guesses, and last those that lose values.
            cheapest = min(change.repair.cost for change in changes)
            changes = [change for change in changes if change.repair.cost is cheapest]
            if subject.fit is not None and any(change.repair.changes_keys for change in changes):
                subject.fit.weights.require_unambiguous(self.checkpoint.path)
            self.add_round(*changes)
        raise DoctorError(
            f"{self.checkpoint.path}: the repairs do not settle. This is a bug in ckpt-doctor."
        )

    def wanted(self, rule: str, diagnosis: Diagnosis) -> PlannedChange | None:
        """Return the diagnosis's repair, less what the user has not allowed or has ignored."""
        repair, selection = diagnosis.repair, self.judge.selection
        if repair is None or not selection.wants(rule) or repair.cost > self.request.accepts:
            return None
        if self.request.recipe is not None and rule in self.request.recipe.leave:
            return None
        if not self.target.is_folder and any(s.action is Action.CONFIGURE for s in repair.steps):
            return None

        def not_ignored(keys: Iterable[str]) -> tuple[str, ...]:
            return tuple(key for key in keys if not selection.ignores_key(rule, key))

        steps = tuple(step for step in repair.steps if not_ignored(step.keys) == step.keys)
        if not steps:
            return None
        return PlannedChange(replace(repair, steps=steps), rule, not_ignored(diagnosis.keys))


# Adds rounds that need more than the index: the model, a second input, or the input as it was read.
Edit = Callable[[Planner], None]


def _rewrites(diagnosis: Diagnosis) -> bool:
    return diagnosis.repair is not None and set(diagnosis.repair.steps) <= {REWRITE}
