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
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.matching.optimizer_steps import steps_taken, whole_number
from checkpoint_doctor.matching.weighty import has_weights
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject
from checkpoint_doctor.rules.training.lightning import for_lightning, is_lightning
from checkpoint_doctor.rules.training.saved_state import intact, parts_of

_EARLIER = "Resume from an earlier checkpoint"
_RESTORE = f"Restore it from a copy of this checkpoint. {_EARLIER} if there is none."
_RANDOM_STATE = re.compile(r"(?:rng_state|random_states)(?:_(\d{1,6}))?\.\w+")


def _error(message: str, hint: str = _RESTORE) -> Diagnosis:
    return Diagnosis(Severity.ERROR, Side.FILE, (), message, hint)


def _warning(message: str, hint: str = _RESTORE) -> Diagnosis:
    return Diagnosis(Severity.WARNING, Side.FILE, (), message, hint)


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint, bundle = subject.checkpoint, subject.checkpoint.bundle
    if bundle is not None and bundle.kind == "without-weights":
        yield _error(
            "The folder holds no weights: the save was interrupted, or they were removed.",
            f"{_EARLIER}, and move this folder away, since a trainer takes the newest by its name.",
        )
        return
    step, problem = _recorded_step(checkpoint)
    if problem:
        message = f"{TRAINER_STATE} cannot be used: {problem}. The Trainer cannot resume from it."
        yield _error(message) if subject.resume else _warning(message)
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
            yield _error(f"{name} holds no optimizer's state: it lacks `state` or `param_groups`.")
    if step is not None:
        yield from _from_another_step(checkpoint, step)


def _has_zero_state(part: Checkpoint) -> bool:
    return any(path.startswith("optimizer_state_dict/") for path in part.groups)


def _recorded_step(checkpoint: Checkpoint) -> tuple[int | None, str]:
    for part in parts_of(checkpoint, Role.PROGRESS):
        try:
            step = part.settings().get("global_step")
        except (TextError, ReadError) as error:
            return None, str(error).rstrip(".")
        if not isinstance(step, int | float) or not 0 <= step < 1e18 or step % 1:
            return None, "`global_step` is absent or not a whole number"
        return int(step), ""
    return None, ""


def _for_the_trainer(checkpoint: Checkpoint, names: list[str]) -> Iterator[Diagnosis]:
    if TRAINER_STATE not in names:
        yield _error(
            f"{TRAINER_STATE} is absent, and resuming fails without it. It is written last, so the "
            "save may have been interrupted, unless this is a finished model."
        )
    optimizers = [part.name for part in parts_of(checkpoint, Role.OPTIMIZER)]
    # DeepSpeed may keep the schedule itself.
    is_zero = any(name.startswith("global_step") for name in optimizers)
    absent = ["optimizer.pt"] * (not optimizers)
    absent += ["scheduler.pt"] * ("scheduler.pt" not in names and not is_zero)
    if absent:
        yield _error(
            f"{list_text(absent)} {'is' if len(absent) == 1 else 'are'} absent. The Trainer then "
            "resumes without a word, with a fresh optimizer and the learning rate's schedule at "
            "its start; under DeepSpeed it finds no valid checkpoint.",
            f"{_EARLIER}, or restore what is absent. `save_only_model=True` leaves these out.",
        )
    yield from _random_states(names, "rng_state.pth", "rng_state_{}.pth")


def _unrestored(restoring: Restoring) -> Iterator[Diagnosis]:
    if skipped := restoring.skipped:
        yield _error(
            f"The Trainer of transformers {restoring.version} does not restore "
            f"{count_text(len(skipped), 'parameter')} ({list_text(skipped, 3)}): the file holds "
            "them under other names, which only from_pretrained translates. It logs a warning, "
            "and trains on from the values that the model was given.",
            "Load the model with from_pretrained from this folder, and resume with that model.",
        )
    elif restoring.doubt:
        message = f"Whether the Trainer restores every weight is not known: {restoring.doubt}."
        if restoring.version:
            hint = "--model with the class that was trained can tell."
            yield Diagnosis(Severity.INFO, Side.FILE, (), message, hint)
        else:
            yield _warning(message, "Name the environment that you train in with --python.")


def _for_accelerate(checkpoint: Checkpoint, names: list[str]) -> Iterator[Diagnosis]:
    """Only the program knows how many optimizers and schedulers it has. They count from 0."""
    for stem in ("optimizer", "scheduler"):
        numbered = (re.fullmatch(rf"{stem}_(\d{{1,3}})\.bin", name) for name in names)
        least = stem == "optimizer" and not parts_of(checkpoint, Role.OPTIMIZER)
        count = max((int(found[1]) + 1 for found in numbered if found), default=least)
        wanted = (f"{stem}_{number}.bin" if number else f"{stem}.bin" for number in range(count))
        if absent := [name for name in wanted if name not in names]:
            yield _error(f"Accelerate's load_state fails without {list_text(absent)}.")
    yield from _random_states(names, "random_states_0.pkl", "random_states_{}.pkl")


def _random_states(names: list[str], alone: str, of_rank: str) -> Iterator[Diagnosis]:
    found = [match[1] for name in names if (match := _RANDOM_STATE.fullmatch(name))]
    ranks = {int(rank) for rank in found if rank}
    gaps = (of_rank.format(rank) for rank in range(max(ranks, default=0)) if rank not in ranks)
    if absent := list(gaps) if found else [alone]:
        yield _warning(
            f"Without {list_text(absent)}, training resumes with other random numbers, so "
            "shuffling and dropout differ from those of a run that never stopped.",
            "Restore the random state if the run must be reproducible.",
        )


def _for_any_loop(checkpoint: Checkpoint) -> Iterator[Diagnosis]:
    if not checkpoint.optimizers and not parts_of(checkpoint, Role.OPTIMIZER):
        yield _error(
            f"{os.path.basename(checkpoint.path) or 'It'} holds no optimizer's state. Training "
            "can start anew from the weights, but not go on where it stopped.",
            "Give it to your trainer as the weights to start from, not as a run to resume. In your "
            "own runs, save `optimizer.state_dict()` with the weights, or beside them in a file "
            "with the same step in its name.",
        )
    elif not has_weights(checkpoint):
        yield _error("There is an optimizer's state, but no weights.", "Give the whole folder.")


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
        steps = list_text(f"{name} is from step {count:,}" for name, count in odd.items())
        yield _warning(
            f"{TRAINER_STATE} is from step {step:,}, but {steps}. The folder mixes two saves, "
            "unless the run was once resumed without these."
        )


RULE = Rule(
    "cannot-resume",
    check,
    summary="Training would not go on from this checkpoint where it stopped",
    symptoms=("checkpoint contains only the model", "can't find a valid checkpoint"),
)
