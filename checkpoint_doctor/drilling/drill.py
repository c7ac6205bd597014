"""The runs of a drill, inside the sandbox, and what they come to."""

import json
import os
import posixpath
from dataclasses import dataclass, replace

from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.facts import Facts, Reader
from checkpoint_doctor.core.findings import Location, Severity, Side
from checkpoint_doctor.core.results.files import FileReport, Report
from checkpoint_doctor.core.text import count_text, list_text
from checkpoint_doctor.drilling import comparing
from checkpoint_doctor.drilling.comparing import Divergence
from checkpoint_doctor.drilling.recording import Interruption, Recording, SavePoint
from checkpoint_doctor.probe.hooks.drill.events import DRILL, Measured
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.interface import Diagnosis
from checkpoint_doctor.rules.program import resume_differs
from checkpoint_doctor.rules.program.resume_differs import NoResume, State, StateDiffers
from checkpoint_doctor.trials.outcome import Ending, Outcome
from checkpoint_doctor.trials.watched_run import Runs
from checkpoint_doctor.watching.event import site_of
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.process import program_in


@dataclass(frozen=True, slots=True, kw_only=True)
class Drill:
    command: list[str]
    # `{checkpoint}` in a word stands for what was saved.
    resume_command: list[str]
    config: Config
    # For each run.
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Interrupted:
    save: SavePoint
    checkpoint: str
    # By rank: the very first step, and those after the save.
    starts: dict[int, Measured]
    went_on: dict[int, list[Measured]]
    notes: tuple[str, ...]


def _how_it_ended(outcome: Outcome) -> str:
    if outcome.ending is not Ending.EXITED:
        return str(outcome.ending)
    error = f" ({outcome.last_error})" if outcome.status and outcome.last_error else ""
    return f"exited with status {outcome.status}{error}"


def _hook_notes(outcome: Outcome) -> tuple[str, ...]:
    """The first note only counts the loads that were watched."""
    return outcome.files[-1].notes[1:]


def _watch(
    runs: Runs, journal: Journal, run: Recording, words: list[str], saved: list[str], seconds: float
) -> Outcome:
    journal.drill = run.hear
    outcome = runs.watch(journal, words, {DRILL: json.dumps(saved)}, seconds)
    if run.obstacle is not None:
        raise DoctorError(" ".join((run.obstacle, *_hook_notes(outcome))))
    return outcome


def interrupt(runs: Runs, job: Drill) -> Interrupted:
    """Run until a few steps after a save, and keep the disk as it was at that save."""
    runs.say("Training until the first save")
    with runs.sandbox.fresh_disk():
        journal = Journal(job.config, program_in(job.command), False)
        run = Interruption(journal.observed, runs)
        outcome = _watch(runs, journal, run, job.command, [], job.seconds)
        went_on = {rank: run.compared(rank) for rank in sorted(run.measured)}
        if run.save is None or not all(went_on.values()):
            raise _nothing_to_resume(run, outcome)
        return Interrupted(
            save=run.save,
            checkpoint=shown(run.save.checkpoint),
            starts={rank: steps[min(steps)] for rank, steps in run.measured.items()},
            went_on=went_on,
            notes=_hook_notes(outcome),
        )


def _nothing_to_resume(run: Interruption, outcome: Outcome) -> DoctorError:
    steps = count_text(run.steps, "step")
    if not run.steps:
        seen, advice = "No step of a torch optimizer was seen", "Give the command that trains."
    elif run.save or any(event["parts"] for events in run.pending.values() for event in events):
        seen, advice = f"No step was measured after a save, in {steps}", "Have it save sooner."
    else:
        seen = f"The program never saved a checkpoint in {steps}"
        advice = "Have it save sooner, with torch.save or safetensors."
    if outcome.ending is Ending.OUT_OF_TIME:
        advice += " Or raise --budget."
    elif not outcome.ran_through:
        advice = "It must run as it is. If it needs the network, add --network."
    notes = "".join(f" {note}" for note in _hook_notes(outcome))
    return DoctorError(f"{seen}: it {_how_it_ended(outcome)}. {advice}{notes}")


def _resumed(
    runs: Runs, job: Drill, first: Interrupted
) -> tuple[Recording, Outcome, Location | None]:
    """Return also the line that read the checkpoint, if one did."""
    words = [word.replace("{checkpoint}", first.checkpoint) for word in job.resume_command]
    with runs.sandbox.fresh_disk(kept=True):
        journal = Journal(job.config, program_in(words), False)
        run = Recording(journal.observed)
        outcome = _watch(runs, journal, run, words, list(first.save.files), job.seconds)
        # safetensors opens its files where Python does not see it.
        saved = {place for path in first.save.files for place in (path, os.path.dirname(path))}
        reads = outcome.observed.reads.items()
        stacks = [
            *(
                step["held"]["restored_at"].get("file")
                for r in run.measured
                for step in run.compared(r)
            ),
            *(
                [(at.path, at.line) for at in lines]
                for p, lines in reads
                if os.path.realpath(p) in saved
            ),
        ]
        return run, outcome, next((site_of(stack) for stack in stacks if stack), None)


def _held_at(save: SavePoint, wanted: tuple[str, ...]) -> tuple[bool | None, str | None]:
    """Return whether the checkpoint holds these values, and the entry that has them."""
    places = {key: place for event in save.events for key, place in event["places"].items()}
    if wanted and all(key in places for key in wanted):
        # A single number, such as a count of steps, may stand anywhere.
        paths = [places[key].strip("/") for key in [k for k in wanted if ":" in k] or wanted]
        return True, posixpath.commonpath(paths) or None
    return (False if wanted and save.was_all_seen else None), None


def _first_difference(
    runs: Runs, job: Drill, first: Interrupted, run: Recording, notes: list[str]
) -> tuple[Divergence, int] | None:
    """Return it with its rank."""
    sides = {r: (first.starts[r], steps, run.compared(r)) for r, steps in first.went_on.items()}
    found = [(d, r) for r, side in sides.items() if (d := next(comparing.differences(*side), None))]
    if found:
        return min(found, key=lambda pair: (pair[0].step, list(State).index(pair[0].state)))
    found = [(d, r) for r, side in sides.items() if (d := comparing.unexplained(*side))]
    if not found:
        return None
    runs.say("Resuming once more, to tell lost state from kernels that vary")
    again, *_ = _resumed(runs, job, first)
    if all(comparing.repeats(*side, again.compared(r)) for r, side in sides.items()):
        return found[0]
    notes.append(
        "Two resumed runs differ from each other, so only the restored state, the first batch and "
        "the learning rates were compared, and not what the steps computed."
    )
    return None


def _coverage(first: Interrupted, run: Recording) -> list[str]:
    pairs = [
        p for r, steps in first.went_on.items() for p in zip(steps, run.compared(r), strict=False)
    ]
    if not pairs:
        return []
    ranks = len(first.went_on)
    notes = [
        f"Interrupted at {first.checkpoint}, saved after {count_text(first.save.steps, 'step')}. "
        f"Compared {count_text(len(pairs) // ranks, 'step')} on {count_text(ranks, 'rank')}.",
        "Not compared: later steps and saves, and state that these steps do not use, such as a "
        "best score or the order of a later epoch.",
    ]
    if any(not step["batch"] for pair in pairs for step in pair):
        notes.append("Not every batch was seen, as under torch.compile. Those were not compared.")
    return notes


def resume(runs: Runs, job: Drill, first: Interrupted) -> Report:
    runs.say(f"Resuming from {first.checkpoint}")
    run, outcome, read_at = _resumed(runs, job, first)
    if outcome.ending in (Ending.OUT_OF_TIME, Ending.OUT_OF_MEMORY):
        raise DoctorError(f"The resumed run {outcome.ending}. --budget sets the time of each run.")
    is_short = any(len(run.compared(rank)) < len(steps) for rank, steps in first.went_on.items())
    if is_short and outcome.ending is not Ending.EXITED:
        raise DoctorError(" ".join(("Not every rank was seen to step.", *_hook_notes(outcome))))
    notes = [*_coverage(first, run), *first.notes, *_hook_notes(outcome)]
    found = _first_difference(runs, job, first, run, notes)
    facts: Facts | None = None
    keys: tuple[str, ...] = ()
    line = read_at
    if found and found[0].state is State.WEIGHTS and read_at is None:
        facts = NoResume(state=State.WEIGHTS, ending=None)
    elif found:
        (state, step, keys, wanted, values), rank = found
        is_held, entry = _held_at(first.save, wanted)
        pair = first.went_on[rank][step], run.compared(rank)[step]
        loaded_at = comparing.loading_lines(found[0], *pair)
        line = site_of(loaded_at) if loaded_at else read_at
        facts = StateDiffers(
            state=state,
            step=step + 1,
            rank=rank if len(first.went_on) > 1 else None,
            values=values,
            is_held=is_held,
            entry=entry,
            is_loaded=loaded_at is not None,
        )
    elif is_short:
        facts = NoResume(state=State.OTHER, ending=_how_it_ended(outcome))
        failures = [failure.lines for failure in outcome.observed.failures if failure.lines]
        line = site_of((at.path, at.line) for at in failures[0]) if failures else read_at
    elif idle := _idle_generators(first, run):
        notes.append(
            f"Not restored, and without effect on these steps: the random state of {idle}."
        )
    file = FileReport(path=first.checkpoint, format="unknown", notes=tuple(dict.fromkeys(notes)))
    if facts is not None:
        diagnosis = Diagnosis(
            Severity.ERROR, Side.MODEL, keys, locations=(line,) if line else (), facts=facts
        )
        whole = as_finding(resume_differs.RULE.name, diagnosis, Reader.PROGRAM)
        finding = job.config.options_for(file.path).selection.narrow(whole)
        file = replace(
            file, findings=(finding,) if finding else (), suppressed=int(finding != whole)
        )
    return Report(command="drill", files=(file,), fail_on=job.config.fail_on)


def _idle_generators(first: Interrupted, run: Recording) -> str:
    """Name those that were not restored, though training has drawn from them."""
    names = {
        name
        for rank, steps in first.went_on.items()
        for name in comparing.other_generators(steps[0], run.compared(rank)[0])
        if first.starts[rank]["random"].get(name, ("",))[0] != steps[-1]["random"][name][2]
    }
    return list_text(sorted(names))
