"""`ckpt-doctor drill`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.commands.run import report_file
from checkpoint_doctor.cli.parameters import Option


def drill(
    command: shared.Program,
    resume_command: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="How training resumes, with {checkpoint} for what was saved. Default: the same.",
        ),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="SECONDS", help="The time for each run. Default: 1800.")
    ] = None,
    network: shared.Network = False,
    no_sandbox: shared.NoSandbox = False,
    report: shared.Report = None,
    select: shared.Select = None,
    ignore: shared.Ignore = None,
    fail_on: shared.FailOn = None,
    config: shared.Config = None,
    isolated: shared.Isolated = False,
    debug: shared.Debug = False,
) -> int:
    """Interrupt training in a sandbox, resume it, and name what differs first.

    It exits 1 if the resumed run differs, and 2 if there was no save to resume from.

    \b
    Examples:
      ckpt-doctor drill -- python train.py --save-every 20
      ckpt-doctor drill --resume-command 'python train.py --resume {checkpoint}' -- python train.py
    """
    from checkpoint_doctor.api.drill import drill as run_drill
    from checkpoint_doctor.report.as_json import render
    from checkpoint_doctor.report.text.drill import render_drill

    output = report_file(report)
    with terminal.status_line() as progress:
        result = run_drill(**shared.keywords_for(run_drill, locals()))
    terminal.show(render_drill(result, terminal.width()))
    if output is not None:
        output.write(render(result).encode())
    return result.exit_status
