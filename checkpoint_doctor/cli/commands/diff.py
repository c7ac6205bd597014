"""`ckpt-doctor diff`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument, Option


def diff(
    first: Annotated[str, Argument(metavar="A", help="The checkpoint before.")],
    second: Annotated[str, Argument(metavar="B", help="The checkpoint after, in any format.")],
    model: shared.Model = None,
    model_args: shared.ModelArgs = None,
    model_timeout: shared.ModelTimeout = None,
    python: shared.Python = None,
    input: shared.Inputs = None,
    trust_remote_code: shared.TrustRemoteCode = False,
    key: shared.Key = None,
    only: shared.Only = None,
    fast: shared.Fast = False,
    atol: Annotated[float, Option(metavar="X", help="Absolute tolerance.")] = 0.0,
    rtol: Annotated[float, Option(metavar="X", help="Tolerance relative to A's value.")] = 0.0,
    ignore_layout: Annotated[
        bool, Option(help="Do not count strides and ties as differences.")
    ] = False,
    everything: shared.Everything = False,
    output_format: shared.PageFormat = shared.TextJsonOrHtml.TEXT,
    jobs: shared.Jobs = None,
    debug: shared.Debug = False,
) -> int:
    """Show what differs between two checkpoints.

    \b
    Examples:
      ckpt-doctor diff before.pt after.pt --only 'backbone.*'
      ckpt-doctor diff last.ckpt model.safetensors
      ckpt-doctor diff full.pt half.pt --model net.py:Net --input 'float32[1,8]'
    """
    from checkpoint_doctor.api.diff import diff as run

    report = run(**shared.keywords_for(run, locals()), progress=terminal.progress_bar)
    if output_format in ("json", "brief"):
        from checkpoint_doctor.report.as_json import render

        terminal.write(render(report, brief=output_format == "brief"))
    elif output_format is shared.TextJsonOrHtml.HTML:
        from checkpoint_doctor.report.html.diff import diff_page

        terminal.write(diff_page(report, everything))
    else:
        from checkpoint_doctor.report.text.diff import render_diff

        terminal.show(render_diff(report, terminal.width(), everything))
    return report.exit_status
