"""`checkpoint_doctor.watch()`: `run` for a notebook. It prints, as the commands do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from checkpoint_doctor.api.run import prepare
from checkpoint_doctor.cli.commands.run import publish, report_file
from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import Names
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.watching.in_process import watching_here


@dataclass(slots=True)
class Watched:
    """Its `report` is set when the block ends."""

    report: Report | None = None


@contextmanager
def watch(
    *,
    fix: bool = False,
    patch: PathArgument | None = None,
    report: PathArgument | None = None,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
) -> Iterator[Watched]:
    """Watch the code in a `with` block as `run` watches a program, and report on stderr.

    An error that leaves the block is explained, and then raised as it would have been.
    """
    block = sys._getframe(2)
    program, output = shown(block.f_code.co_filename), report_file(report)
    journal, conclude = prepare(program, config_for(locals()), fix, patch)
    watched = Watched()
    try:
        with watching_here(journal, block):
            yield watched
    finally:
        watched.report = conclude()
        publish(watched.report, output)
