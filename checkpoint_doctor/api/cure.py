"""Repeats a command in a sandbox until a change cures it."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import Names
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.results.cure import CureReport
from checkpoint_doctor.curing.applying import apply as apply_changes
from checkpoint_doctor.curing.applying import diff_for
from checkpoint_doctor.curing.bench import Figure, Job
from checkpoint_doctor.curing.own_diff import changes_in
from checkpoint_doctor.curing.search import search
from checkpoint_doctor.curing.summary import report_of
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.patching.diff import patch_file
from checkpoint_doctor.trials.laboratory import laboratory
from checkpoint_doctor.watching.process import words_of


def cure(
    command: Sequence[PathArgument],
    *,
    apply: bool = False,
    patch: PathArgument | None = None,
    try_: PathArgument | None = None,
    lower: str | None = None,
    higher: str | None = None,
    budget: float | None = None,
    network: bool = False,
    no_sandbox: bool = False,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
    progress: Callable[[str], object] = str,
) -> CureReport:
    """Try changes to a command, its configs, source and files, and report those that cure it.

    The command is a list of words. Without `apply`, nothing in the working folder changes.
    """
    if budget is not None and not 0 <= budget < float("inf"):
        raise DoctorError(f"--budget takes a number of seconds, not {budget}.")
    words, started = words_of(command), time.monotonic()
    configuration = config_for(locals())
    figure, output = _figure(lower, higher), patch and patch_file(patch)
    own_changes = None if try_ is None else changes_in(os.fspath(try_))
    with laboratory(words, network=network, is_isolated=not no_sandbox, say=progress) as lab:
        job = Job(
            command=words,
            config=configuration,
            staging=lab.staging,
            budget_seconds=budget,
            figure=figure,
            own=own_changes,
        )
        searched = lab.inside(search, job)
        control = searched.control.outcome
        if figure and control.status == 0 and figure.cost_in(control) is None:
            raise DoctorError(
                f"The program printed no number that matches `{figure.pattern.pattern}`. Put the "
                "pattern's group round the number alone."
            )
        report = report_of(searched, configuration, network=network, figure=figure)
        if output:
            output.write(diff_for(searched.cure.setting) if searched.cure else b"")
        if apply and searched.cure:
            report = replace(report, applied=tuple(apply_changes(searched.cure.setting)))
    return replace(report, seconds=round(time.monotonic() - started, 1))


def _figure(lower: str | None, higher: str | None) -> Figure | None:
    if lower is not None and higher is not None:
        raise DoctorError("Give --lower or --higher, not both.")
    flag, text = ("--lower", lower) if higher is None else ("--higher", higher)
    try:
        pattern = None if text is None else re.compile(text)
    except re.error as error:
        raise DoctorError(f"{flag} {text} is not a regular expression: {error}.") from None
    if pattern is not None and pattern.groups != 1:
        raise DoctorError(f"{flag} needs one group, round the number, as in 'loss: (\\S+)'.")
    return pattern and Figure(pattern, higher is None)
