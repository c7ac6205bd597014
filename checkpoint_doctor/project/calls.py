"""Finds where a project calls a constructor, and what each parameter is given there."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from checkpoint_doctor.project.nearby import text_of
from checkpoint_doctor.project.syntax import Source, called, read_source


def calls_to(name: str, paths: Iterable[str]) -> Iterator[tuple[Source, ast.Call]]:
    # Parsing is slow, and most files lack the name.
    sources = (read_source(path) for path in paths if name in text_of(path))
    for source in filter(None, sources):
        names = {name, *(alias.asname for _, alias in source.imports if alias.name == name)}
        yield from ((source, call) for call in source.calls if called(call) in names)


def parameters_of(definition: ast.AST) -> list[str]:
    """Return the positional parameters of a function, or of a class's constructor."""
    if isinstance(definition, ast.ClassDef):
        constructors = (node for node in definition.body if getattr(node, "name", "") == "__init__")
        return parameters_of(next(constructors, ast.Pass()))[1:]
    given = definition.args.args if isinstance(definition, ast.FunctionDef) else []
    return [argument.arg for argument in given]


def bound(call: ast.Call, parameters: Sequence[str]) -> dict[str, ast.expr]:
    named = {item.arg: item.value for item in call.keywords if item.arg}
    return dict(zip(parameters, call.args, strict=False)) | named
