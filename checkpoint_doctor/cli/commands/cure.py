"""`ckpt-doctor cure`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.commands.run import report_file
from checkpoint_doctor.cli.parameters import Option


def cure(
    command: shared.Program,
    apply: Annotated[bool, Option(help="Make the cure's changes in this folder.")] = False,
    patch: shared.Patch = None,
    try_: Annotated[
        str | None, Option(flag="--try", metavar="FILE", help="Judge this diff, and nothing else.")
    ] = None,
    lower: Annotated[
        str | None,
        Option(metavar="REGEX", help="A figure that the program prints, and that should be low."),
    ] = None,
    higher: Annotated[
        str | None, Option(metavar="REGEX", help="The same, for a figure that should be high.")
    ] = None,
    budget: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop searching then. Default: 60, or ten first runs."),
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
    """Repeat a failing command in a sandbox until a change cures it.

    It exits 0 if nothing is wrong or --apply has cured it, and 1 if a fault stands.

    \b
    Examples:
      ckpt-doctor cure -- python test.py --checkpoint x4.pth
      ckpt-doctor cure --apply --higher 'accuracy: (\\S+)' -- python evaluate.py
      ckpt-doctor cure --try mine.diff -- sh run.sh
    """
    from checkpoint_doctor.api.cure import cure as find_cure
    from checkpoint_doctor.report.as_json import render
    from checkpoint_doctor.report.text.cure import render_cure

    output = report_file(report)
    with terminal.status_line() as progress:
        result = find_cure(**shared.keywords_for(find_cure, locals()))
    terminal.show(render_cure(result, command, terminal.width()))
    if output is not None:
        output.write(render(result).encode())
    return result.exit_status
