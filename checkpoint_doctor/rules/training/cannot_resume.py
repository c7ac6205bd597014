"""A checkpoint from which training would not go on where it stopped."""

import os
import re
from collections.abc import Iterator

from checkpoint_doctor.bundles.side_files import ACCELERATE, TRAINER, TRAINER_STATE, writers_of
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.restoring import Restoring
from checkpoint_doctor.matching.optimizer_steps import steps_taken, whole_number
from checkpoint_doctor.matching.weights import has_weights
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.training.lightning import for_lightning, is_lightning
from checkpoint_doctor.rules.training.resume_facts import (
    SkippedByTrainer,
    StepsDisagree,
    UnusableProgress,
    lacking,
)
from checkpoint_doctor.rules.training.saved_state import intact, parts_of

_RANDOM_STATE = re.compile(r"(?:rng_state|random_states)(?:_(\d{1,6}))?\.\w+")


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint, bundle = subject.checkpoint, subject.checkpoint.bundle
    if bundle is not None and bundle.kind == "without-weights":
        yield lacking("weights")
        return
    step, problem = _recorded_step(checkpoint)
    if problem:
        severity = Severity.ERROR if subject.resume else Severity.WARNING
        yield Diagnosis(severity, Side.FILE, (), facts=problem)
    if not subject.resume or checkpoint.piece is not None:
        return
    names = [part.name for part in bundle.parts] if bundle else []
    writers = writers_of(names)
    if TRAINER in writers or (bundle and re.search(r"checkpoint-\d+[/\\]*$", checkpoint.path)):
        yield from _for_the_trainer(checkpoint, names)
        yield from _unrestored(subject.restoring) if subject.restoring else ()
    elif ACCELERATE in writers or (
        checkpoint.folder and any(name in names for name in ("optimizer.bin", "scheduler.bin"))
    ):
        yield from _for_accelerate(checkpoint, names)
    elif not any(defect.remedy for defect in checkpoint.defects):
        yield from (for_lightning if is_lightning(checkpoint) else _for_any_loop)(checkpoint)
    for name, part in intact(checkpoint, Role.OPTIMIZER):
        if not part.optimizers and part.bundle is None and not _has_zero_state(part):
            yield lacking("optimizer-entries", name)
    if step is not None:
        yield from _from_another_step(checkpoint, step)


def _has_zero_state(part: Checkpoint) -> bool:
    return any(path.startswith("optimizer_state_dict/") for path in part.groups)


def _recorded_step(checkpoint: Checkpoint) -> tuple[int | None, UnusableProgress | None]:
    for part in parts_of(checkpoint, Role.PROGRESS):
        try:
            step = part.settings().get("global_step")
        except (TextError, ReadError) as error:
            return None, UnusableProgress(error=str(error).rstrip("."))
        if not isinstance(step, int | float) or not 0 <= step < 1e18 or step % 1:
            return None, UnusableProgress(error=None)
        return int(step), None
    return None, None


def _for_the_trainer(checkpoint: Checkpoint, names: list[str]) -> Iterator[Diagnosis]:
    if TRAINER_STATE not in names:
        yield lacking("trainer-state", TRAINER_STATE)
    optimizers = [part.name for part in parts_of(checkpoint, Role.OPTIMIZER)]
    # DeepSpeed may keep the schedule itself.
    is_zero = any(name.startswith("global_step") for name in optimizers)
    absent = [] if optimizers else ["optimizer.pt"]
    if "scheduler.pt" not in names and not is_zero:
        absent.append("scheduler.pt")
    if absent:
        yield lacking("trainer-files", *absent)
    yield from _random_states(names, "rng_state.pth", "rng_state_{}.pth")


def _unrestored(restoring: Restoring) -> Iterator[Diagnosis]:
    version, skipped, doubt = restoring
    if skipped or doubt:
        severity = Severity.ERROR if skipped else Severity.INFO if version else Severity.WARNING
        facts = SkippedByTrainer(version=version, skipped=skipped, doubt=doubt)
        yield Diagnosis(severity, Side.FILE, (), facts=facts)


def _for_accelerate(checkpoint: Checkpoint, names: list[str]) -> Iterator[Diagnosis]:
    """Only the program knows how many optimizers and schedulers it has. They count from 0."""
    for stem in ("optimizer", "scheduler"):
        numbered = (re.fullmatch(rf"{stem}_(\d{{1,3}})\.bin", name) for name in names)
        least = stem == "optimizer" and not parts_of(checkpoint, Role.OPTIMIZER)
        count = max((int(found[1]) + 1 for found in numbered if found), default=least)
        wanted = (f"{stem}_{number}.bin" if number else f"{stem}.bin" for number in range(count))
        if absent := [name for name in wanted if name not in names]:
            yield lacking("accelerate-files", *absent)
    yield from _random_states(names, "random_states_0.pkl", "random_states_{}.pkl")


def _random_states(names: list[str], alone: str, of_rank: str) -> Iterator[Diagnosis]:
    found = [match[1] for name in names if (match := _RANDOM_STATE.fullmatch(name))]
    ranks = {int(rank) for rank in found if rank}
    gaps = (of_rank.format(rank) for rank in range(max(ranks, default=0)) if rank not in ranks)
    if absent := list(gaps) if found else [alone]:
        yield lacking("random-state", *absent, severity=Severity.WARNING)


def _for_any_loop(checkpoint: Checkpoint) -> Iterator[Diagnosis]:
    if not checkpoint.optimizers and not parts_of(checkpoint, Role.OPTIMIZER):
        yield lacking("optimizer", os.path.basename(os.path.normpath(checkpoint.path)))
    elif not has_weights(checkpoint):
        yield lacking("weights-beside-optimizer")


def _from_another_step(checkpoint: Checkpoint, step: int) -> Iterator[Diagnosis]:
    counts = {name: steps_taken(part) for name, part in intact(checkpoint, Role.OPTIMIZER)}
    others = dict(intact(checkpoint, Role.TRAINER_STATE))
    scheduler = others.get("scheduler.pt")
    # One that waits for a plateau counts evaluations.
    if scheduler is not None and "patience" not in scheduler.extras:
        counts["scheduler.pt"] = whole_number(scheduler.extras.get("last_epoch"))
    # A loss scaler skips the steps that overflow.
    may_lag = "scaler.pt" in others or any("/" in name for name in counts)
    odd = {
        name: count
        for name, count in counts.items()
        if count is not None and (count > step or (count < step and not may_lag))
    }
    if odd:
        yield Diagnosis(Severity.WARNING, Side.FILE, (), facts=StepsDisagree(step=step, counts=odd))


RULE = Rule(
    "cannot-resume",
    check,
    summary="Training would not go on from this checkpoint where it stopped",
    symptoms=("checkpoint contains only the model", "can't find a valid checkpoint"),
)
