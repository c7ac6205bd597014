"""The change to a line of source that mends each kind of failure."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.model import ModelIndex, locations_at
from checkpoint_doctor.patching.aliases import may_be_written
from checkpoint_doctor.patching.containers import InTorchsContainers
from checkpoint_doctor.patching.edits import EXTENDED, OLD, Edit, replace
from checkpoint_doctor.project.syntax import Source, argument, called

VIEWS = ("view", "view_as")
EXPANSIONS = ("expand", "expand_as", "broadcast_to", "unfold", "as_strided")
_REGISTRATIONS = {"register_buffer": (1, "tensor"), "Parameter": (0, "data"), "Buffer": (0, "data")}


@dataclass(frozen=True, slots=True)
class SourceFix:
    change: Callable[[Source, int], Iterator[Edit]]
    at: Location


def contiguous_before_view(source: Source, line: int) -> Iterator[Edit]:
    for call in source.calls_at(line, *VIEWS):
        if isinstance(call.func, ast.Attribute) and not may_be_written(source, call):
            yield replace(source, call.func.value, f"{OLD}.contiguous()")


def clone(source: Source, line: int) -> Iterator[Edit]:
    """The line registers an expanded tensor, makes one, or assigns one."""
    calls, statement = source.calls_at(line, *_REGISTRATIONS), source.statement_at(line)
    if not calls and statement is not None and not hasattr(statement, "body"):
        inside = (n for n in ast.walk(statement) if isinstance(n, ast.Call))
        calls = [call for call in inside if called(call) in _REGISTRATIONS]
    found = [argument(call, *_REGISTRATIONS[called(call)]) for call in calls]
    found = found or list(source.calls_at(line, *EXPANSIONS))
    if not found and isinstance(statement, ast.Assign):
        found = [statement.value]
    for node in filter(None, found):
        yield replace(source, node, f"{OLD}.clone()")


def with_keyword(source: Source, call: ast.Call, name: str, code: str, position: int = 99) -> Edit:
    if (old := argument(call, position, name)) is not None:
        return replace(source, old, code)
    return replace(source, call, f"{EXTENDED}({name}={code})")


def map_location(source: Source, line: int) -> Iterator[Edit]:
    calls = source.calls_at(line, "load", "load_from_checkpoint")
    for call in [c for c in calls if "torch" in ast.unparse(c.func)] or calls[:1]:
        if all(item.arg for item in call.keywords):
            yield with_keyword(source, call, "map_location", '"cpu"', 1)


def contiguous_before_save(source: Source, line: int) -> Iterator[Edit]:
    return _each_saved(source, line, "contiguous()")


def copies_before_save(source: Source, line: int) -> Iterator[Edit]:
    return _each_saved(source, line, "clone().contiguous()")


def _each_saved(source: Source, line: int, change: str) -> Iterator[Edit]:
    for call in source.calls_at(line, "save_file", "save")[:1]:
        if (tensors := argument(call, 0, "tensors")) is not None:
            yield replace(source, tensors, f"{{k: t.{change} for k, t in {OLD}.items()}}")


def cures_for_model(rule: str, places: tuple[Location, ...], model: ModelIndex) -> list[SourceFix]:
    """Return the changes that mend a finding about the model's own code."""
    if rule == "expanded":
        return [SourceFix(clone, at) for at in places[:1]]
    return [
        SourceFix(InTorchsContainers(item), at)
        for item in (model.unregistered if rule == "unregistered-layers" else ())
        for at in locations_at(item.location)
        if at in places
    ]
