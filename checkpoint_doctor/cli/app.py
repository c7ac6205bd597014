"""The typer application."""

from collections.abc import Sequence
from functools import wraps
from inspect import signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from checkpoint_doctor import __version__
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.cli.failures import Command, run_reporting_failures
from checkpoint_doctor.files.credentials import without_credentials


def _with_exit_status(command: Command) -> Any:
    @wraps(command)
    def run(**arguments: Any) -> None:
        raise typer.Exit(run_reporting_failures(command, arguments))

    return run


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ckpt-doctor {__version__}")
        raise typer.Exit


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


def _group_that_hides_credentials(words: Sequence[str]) -> type[TyperGroup]:
    """A message about wrong usage repeats the word at fault, which may be a signed URL."""

    class Group(TyperGroup):
        def invoke(self, ctx: Any) -> Any:
            try:
                return super().invoke(ctx)
            except Exception as error:
                if isinstance(message := vars(error).get("message"), str):
                    vars(error)["message"] = without_credentials(message, words)
                raise

    return Group


def make_app(words: Sequence[str] = ()) -> typer.Typer:
    app = typer.Typer(
        cls=_group_that_hides_credentials(words),
        name="ckpt-doctor",
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in COMMANDS.items():
        # After the first word of a program to run, the options are that program's.
        settings = {"allow_interspersed_args": "command" not in signature(command).parameters}
        app.command(name, context_settings=settings)(_with_exit_status(command))
    return app
