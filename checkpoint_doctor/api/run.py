"""Watches a program: another process, or a block of this one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import Names
from checkpoint_doctor.config.settings import Config
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.patching.diff import patch_file, write_patch
from checkpoint_doctor.watching.journal import Journal
from checkpoint_doctor.watching.process import program_in, run_command, without_secrets, words_of
from checkpoint_doctor.watching.server import listening


def run(
    command: Sequence[PathArgument],
    *,
    fix: bool = False,
    patch: PathArgument | None = None,
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
) -> Report:
    """Run a command, and report on what its Python processes load, save and fail at.

    The command is a list of words. Its own exit status is the report's `program_status`.
    """
    words = words_of(command)
    journal, conclude = prepare(program_in(words), config_for(locals()), fix, patch)
    with listening(journal) as environment:
        status = run_command(words, environment)
    journal.has_ended_well = status == 0
    report = replace(conclude(), program_status=status)
    *files, program = report.files
    if any(finding.severity is not Severity.INFO for finding in report.findings):
        program = replace(program, next=("ckpt-doctor", "cure", "--", *without_secrets(words)))
    return replace(report, files=(*files, program))


def prepare(
    program: str, configuration: Config, fix: bool, patch: PathArgument | None
) -> tuple[Journal, Callable[[], Report]]:
    """Return an empty journal, and the function that makes a report of it."""
    output, journal = patch and patch_file(patch), Journal(configuration, program, fix)

    def conclude() -> Report:
        (*files, program_report), cures = journal.conclude()
        try:
            written = write_patch(output, cures) if output else []
        except (DoctorError, OSError) as error:
            # The report, and the program's status, are worth more than the patch.
            written = [f"The patch could not be written: {error}"]
        program_report = replace(program_report, notes=(*program_report.notes, *written))
        return Report(command="run", files=(*files, program_report), fail_on=configuration.fail_on)

    return journal, conclude
