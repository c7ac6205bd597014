"""`ckpt-doctor inspect`."""

from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument, Option


def inspect(
    path: Annotated[str, Argument(metavar="PATH", help="A checkpoint: a file, a folder or a URL.")],
    model: shared.Model = None,
    model_args: shared.ModelArgs = None,
    model_timeout: shared.ModelTimeout = None,
    python: shared.Python = None,
    input: shared.Inputs = None,
    trust_remote_code: shared.TrustRemoteCode = False,
    key: shared.Key = None,
    only: shared.Only = None,
    fast: shared.Fast = False,
    resume: shared.Resume = False,
    stats: Annotated[bool, Option(help="Add each tensor's statistics and histogram.")] = False,
    patch: shared.Patch = None,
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
    """Look at one checkpoint in depth, alone or against its model.

    \b
    Examples:
      ckpt-doctor inspect last.ckpt
      ckpt-doctor inspect last.ckpt --model net.py:Net
      ckpt-doctor inspect ./gpt2 --model ./gpt2 --stats
    """
    from checkpoint_doctor.api.inspect import inspect as run

    stats = stats or (output_format is shared.TextJsonOrHtml.HTML and not fast)
    report = run(**shared.keywords_for(run, locals()), progress=terminal.progress_bar)
    if output_format in ("json", "brief"):
        from checkpoint_doctor.report.as_json import render

        terminal.write(render(report, brief=output_format == "brief"))
    elif output_format is shared.TextJsonOrHtml.HTML:
        from checkpoint_doctor.report.html.inspect import inspect_page

        terminal.write(inspect_page(report.files[0], everything, model is not None))
    else:
        from checkpoint_doctor.report.text.inspect import render_inspect

        page = render_inspect(report.files[0], terminal.width(), everything, model is not None)
        terminal.show(page)
    return report.exit_status
