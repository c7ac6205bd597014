"""The `ckpt-doctor` program."""

import signal
from typing import Annotated

import typer

from checkpoint_doctor import __version__
from checkpoint_doctor.cli.check import check
from checkpoint_doctor.cli.diff import diff
from checkpoint_doctor.cli.explain import explain
from checkpoint_doctor.cli.fix import fix
from checkpoint_doctor.cli.inspect import inspect
from checkpoint_doctor.cli.manifest import manifest

app = typer.Typer(
    name="ckpt-doctor",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (inspect, fix, check, diff, manifest, explain):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ckpt-doctor {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A doctor for PyTorch checkpoints. It never runs their code.

    \b
    Start with:
      ckpt-doctor inspect model.pt
      ckpt-doctor fix --in model.pt --out fixed.pt

    Exit status: 0 for a pass, 1 for findings, 2 if the job could not be done.
    """


def main() -> None:
    # So that a cancelled CI job removes its temporary file, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="ckpt-doctor")
