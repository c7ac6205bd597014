"""The typer application: help, completion, and messages about wrong usage."""

from collections.abc import Sequence
from functools import wraps
from inspect import signature
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperGroup

from checkpoint_doctor import __version__
from checkpoint_doctor.cli.commands import COMMANDS
from checkpoint_doctor.cli.failures import run_reporting_failures
from checkpoint_doctor.cli.parameters import Argument, Command
from checkpoint_doctor.files.credentials import without_credentials


def _for_typer(command: Command) -> Any:
    @wraps(command)
    def run(**arguments: Any) -> None:
        raise typer.Exit(run_reporting_failures(command, arguments))

    parameters = []
    for name, parameter in signature(command).parameters.items():
        kind, about = get_args(parameter.annotation)
        if isinstance(about, Argument):
            info = typer.Argument(help=about.help, metavar=about.metavar, show_default=False)
        else:
            info = typer.Option(
                about.flag_for(name), help=about.help, metavar=about.metavar, min=about.minimum
            )
        parameters.append(parameter.replace(annotation=Annotated[kind, info]))
    run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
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


def make_app(commands: dict[str, Command] = COMMANDS, words: Sequence[str] = ()) -> typer.Typer:
    app = typer.Typer(
        cls=_group_that_hides_credentials(words),
        name="ckpt-doctor",
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in commands.items():
        abouts = (get_args(p.annotation)[1] for p in signature(command).parameters.values())
        mixes = not any(isinstance(about, Argument) and about.takes_the_rest for about in abouts)
        app.command(name, context_settings={"allow_interspersed_args": mixes})(_for_typer(command))
    return app
