"""Interrupts training in a sandbox, resumes it, and compares."""

import shlex
from collections.abc import Callable, Sequence

from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import Names
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.drilling.drill import Drill, interrupt, resume
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.trials.laboratory import laboratory
from checkpoint_doctor.watching.process import words_of

_SECONDS = 1800


def drill(
    command: Sequence[PathArgument],
    *,
    resume_command: str | None = None,
    budget: float | None = None,
    network: bool = False,
    no_sandbox: bool = False,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
    progress: Callable[[str], object] = str,
) -> Report:
    """Let training save and go on, resume it from that save, and report what differs first.

    The command is a list of words. Nothing in the working folder changes.
    """
    if budget is not None and not 0 < budget < float("inf"):
        raise DoctorError(f"--budget takes a number of seconds, not {budget}.")
    configuration, words = config_for(locals()), words_of(command)
    again = words if resume_command is None else _split(resume_command)
    job = Drill(
        command=words, resume_command=again, config=configuration, seconds=budget or _SECONDS
    )
    named = [*words, *again]
    with laboratory(named, network=network, is_isolated=not no_sandbox, say=progress) as lab:
        return lab.inside(resume, job, lab.inside(interrupt, job))


def _split(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise DoctorError(f"--resume-command cannot be split into words: {error}.") from None
    if not words:
        raise DoctorError("--resume-command is empty. Give one, as 'python train.py {checkpoint}'.")
    return words
