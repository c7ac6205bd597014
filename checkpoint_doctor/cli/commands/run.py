"""`ckpt-doctor run`."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.failures import say_failure
from checkpoint_doctor.cli.parameters import Option
from checkpoint_doctor.core.errors import DoctorError

if TYPE_CHECKING:
    from checkpoint_doctor.core.results.files import Report
    from checkpoint_doctor.files.side_output import SideOutput


def run(
    command: shared.Program,
    fix: Annotated[
        bool, Option(help="Make the safe repairs in flight. No file is changed.")
    ] = False,
    patch: shared.Patch = None,
    report: shared.Report = None,
    select: shared.Select = None,
    ignore: shared.Ignore = None,
    fail_on: shared.FailOn = None,
    config: shared.Config = None,
    isolated: shared.Isolated = False,
    debug: shared.Debug = False,
) -> int:
    """Watch your own program load, save and fail, and say why.

    The report goes to stderr. The exit status is the program's own, unless that is 0.

    \b
    Examples:
      ckpt-doctor run -- python train.py --resume last.pt
      ckpt-doctor run --fix -- torchrun --nproc-per-node 2 train.py
      ckpt-doctor run --patch cure.diff -- pytest tests/
    """
    from checkpoint_doctor.api.run import run as watch

    # A program may run for days.
    gc.enable()
    output = report_file(report)
    result = watch(**shared.keywords_for(watch, locals()))
    try:
        publish(result, output)
    except (DoctorError, OSError) as error:
        if not result.program_status:
            raise
        say_failure(error)
    if (result.program_status or 0) < 0:
        _end_by_signal(-(result.program_status or 0))
    return result.exit_status


def report_file(path: "str | os.PathLike[str] | None") -> "SideOutput | None":
    from checkpoint_doctor.files.side_output import SideOutput

    if path is None:
        return None
    return SideOutput.checked("--report", os.fspath(path), "a report", b'{"schema_version"')


def publish(report: "Report", output: "SideOutput | None") -> None:
    from checkpoint_doctor.report.as_json import render
    from checkpoint_doctor.report.text.run import render_run

    # The report never goes to the program's stdout, even if stderr is closed or full.
    with suppress(OSError):
        if sys.stderr is not None:
            terminal.show(render_run(report, terminal.width()), sys.stderr)
    if output is not None:
        output.write(render(report).encode())


def _end_by_signal(number: int) -> None:
    """A shell stops its loop only if a command dies of Ctrl-C. No status can say that."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
