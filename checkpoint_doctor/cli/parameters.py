"""How a command describes its parameters, in `Annotated`, without importing typer."""

from collections.abc import Callable
from typing import NamedTuple

# Takes its parameters by keyword, and returns the exit status.
Command = Callable[..., int]


class Option(NamedTuple):
    help: str
    metavar: str | None = None
    # Default: the parameter's name, with dashes.
    flag: str | None = None
    minimum: int | None = None

    def flag_for(self, parameter: str) -> str:
        return self.flag or f"--{parameter.replace('_', '-')}"


class Argument(NamedTuple):
    help: str
    metavar: str
    # Whether all that follows its first word belongs to it, as with another program's options.
    takes_the_rest: bool = False
