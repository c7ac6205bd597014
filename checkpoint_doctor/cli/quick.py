"""Parses a well-formed command line without typer.

Importing typer, and the pydantic that it parses with, would add over 0.1 s to every command.
Help, completion and mistakes are left to typer, and a property test checks that the two agree.
"""

from inspect import Parameter, signature
from types import UnionType
from typing import Any, get_args, get_origin

from checkpoint_doctor.cli.parameters import Argument, Command, Option


def parse(command: Command, words: list[str]) -> dict[str, Any] | None:
    """Return the command's keyword arguments, or None to let typer have a look."""
    parameters = signature(command).parameters
    kinds, options, positional, tail = {}, {}, [], ""
    for name, parameter in parameters.items():
        kind, about = get_args(parameter.annotation)
        kinds[name] = get_args(kind)[0] if isinstance(kind, UnionType) else kind
        if isinstance(about, Argument):
            positional.append(name)
            tail = name if about.takes_the_rest else ""
        else:
            options[about.flag_for(name)] = name, about
    values: dict[str, Any] = {}
    rest = iter(words)
    try:
        for word in rest:
            if positional[:1] == [tail] and (word == "--" or not word.startswith("-")):
                values[tail] = [*([word] if word != "--" else ()), *rest] or Parameter.empty
                break
            if word.startswith("-"):
                name, about = options[word]
                value = True if kinds[name] is bool else _convert(next(rest), kinds[name], about)
            else:
                name, value = positional[0], word
                if get_origin(kinds[name]) is not list:
                    del positional[0]
            values[name] = (
                [*values.get(name, ()), value] if get_origin(kinds[name]) is list else value
            )
    except (KeyError, IndexError, StopIteration, ValueError):
        return None
    values = {name: parameter.default for name, parameter in parameters.items()} | values
    return None if any(value is Parameter.empty for value in values.values()) else values


def _convert(word: str, kind: Any, about: Option) -> Any:
    if kind in (int, float) and not (word.isascii() and word[:1].isdigit() and "_" not in word):
        raise ValueError(word)
    value: Any = word if get_origin(kind) is list else kind(word)
    if about.minimum is not None and value < about.minimum:
        raise ValueError(word)
    return value
