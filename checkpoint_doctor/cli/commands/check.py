"""`ckpt-doctor check`."""

from enum import StrEnum
from importlib import import_module
from typing import Annotated

from checkpoint_doctor.cli import options as shared
from checkpoint_doctor.cli import terminal
from checkpoint_doctor.cli.parameters import Argument, Option


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    BRIEF = "brief"
    SARIF = "sarif"
    GITHUB = "github"
    JUNIT = "junit"
    MARKDOWN = "markdown"
    HTML = "html"


def check(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH...", help="Files, folders, globs or URLs. Default: the working folder."
        ),
    ] = None,
    model: shared.Model = None,
    model_args: shared.ModelArgs = None,
    model_timeout: shared.ModelTimeout = None,
    python: shared.Python = None,
    input: shared.Inputs = None,
    reference: Annotated[
        str | None,
        Option(metavar="FILE", help="Fail if the model's outputs differ from those recorded here."),
    ] = None,
    update_reference: Annotated[bool, Option(help="Record the outputs in --reference.")] = False,
    metric: Annotated[
        str | None,
        Option(metavar="SPEC", help="file.py:function, which gets the model and returns a number."),
    ] = None,
    at_least: Annotated[
        float | None, Option(metavar="X", help="Fail if --metric is lower.")
    ] = None,
    at_most: Annotated[
        float | None, Option(metavar="X", help="Fail if --metric is higher.")
    ] = None,
    trust_remote_code: shared.TrustRemoteCode = False,
    key: shared.Key = None,
    only: shared.Only = None,
    fast: shared.Fast = False,
    resume: shared.Resume = False,
    exclude: shared.Exclude = None,
    force_exclude: Annotated[
        bool, Option(help="Skip excluded paths even if they are named.")
    ] = False,
    changed: Annotated[
        bool,
        Option(help="For a commit hook: check what these files, and git's deletions, bear on."),
    ] = False,
    output_format: Annotated[
        CheckFormat,
        Option(
            flag="--format",
            metavar="NAME",
            help="text, json, brief, sarif, github, junit, markdown or html.",
        ),
    ] = CheckFormat.TEXT,
    select: shared.Select = None,
    ignore: shared.Ignore = None,
    fail_on: shared.FailOn = None,
    config: shared.Config = None,
    trust_config: Annotated[
        bool, Option(help="Let a configuration that was found run the code that it names.")
    ] = False,
    isolated: shared.Isolated = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read the files on this Dask cluster.")
    ] = None,
    jobs: shared.Jobs = None,
    debug: shared.Debug = False,
) -> int:
    """Check many checkpoints: the gate for CI.

    \b
    Examples:
      ckpt-doctor check weights/
      ckpt-doctor check 'runs/**/*.ckpt' --model manifest.json
      ckpt-doctor check my-model/ --reference my-model.reference
      ckpt-doctor check . --format sarif > results.sarif
    """
    from checkpoint_doctor.api.check import check as run

    paths = paths or ([] if changed else ["."])
    report = run(**shared.keywords_for(run, locals()), progress=terminal.progress_bar)
    if output_format is CheckFormat.TEXT:
        from checkpoint_doctor.report.text.check import render_check

        terminal.show(render_check(report, terminal.width()))
    elif output_format is CheckFormat.BRIEF:
        from checkpoint_doctor.report.as_json import render

        terminal.write_document(render(report, brief=True))
    else:
        renderer = {"json": "as_json", "html": "html.check"}.get(output_format, output_format.value)
        terminal.write_document(
            import_module(f"checkpoint_doctor.report.{renderer}").render(report)
        )
    return report.exit_status
