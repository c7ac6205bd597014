"""`ckpt-doctor timeline`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument


def timeline(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH...",
            help="A run's folder, or its files or globs. Default: the working folder.",
        ),
    ] = None,
    key: shared.Key = None,
    exclude: shared.Exclude = None,
    everything: shared.Everything = False,
    output_format: shared.PageFormat = shared.TextJsonOrHtml.TEXT,
    select: shared.Select = None,
    ignore: shared.Ignore = None,
    fail_on: shared.FailOn = None,
    config: shared.Config = None,
    isolated: shared.Isolated = False,
    jobs: shared.Jobs = None,
    debug: shared.Debug = False,
) -> int:
    """Find where a training run went wrong, and its last good checkpoint.

    \b
    Examples:
      ckpt-doctor timeline runs/exp7
      ckpt-doctor timeline 'runs/exp7/epoch*.ckpt' --format html > run.html
    """
    from checkpoint_doctor.api.timeline import timeline as run

    paths = paths or ["."]
    report = run(**shared.keywords_for(run, locals()), progress=terminal.progress_bar)
    if output_format in ("json", "brief"):
        from checkpoint_doctor.report.as_json import render

        terminal.write(render(report, brief=output_format == "brief"))
    elif output_format is shared.TextJsonOrHtml.HTML:
        from checkpoint_doctor.report.html.timeline import timeline_page

        terminal.write(timeline_page(report, everything))
    else:
        from checkpoint_doctor.report.text.timeline import render_timeline

        terminal.show(render_timeline(report, terminal.width(), everything))
    return report.exit_status
