"""The entry, the prefix or the names that the program's own loader looks up."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from checkpoint_doctor.bundles.opening import open_checkpoint
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.files.locate import locate_existing
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.patching.edits import OLD, Edit, is_editable, replace
from checkpoint_doctor.patching.replacements import renaming_code
from checkpoint_doctor.project.nearby import shown
from checkpoint_doctor.project.syntax import Source, argument, called, read_source
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import Patch

_RULES = ("other-contents", "nested-weights", "renamed-keys", "missing-key", "unexpected-key")
_PREFIX = re.compile(r"(\w+\.)+")
_MOST_PREFIXES = 8


def _proposal(summary: str, *edits: Edit, basis: Basis = Basis.MECHANICAL) -> Proposal:
    return Proposal((Patch(edits, summary),), basis)


def _contents(path: str) -> dict[str, list[str]]:
    """Return the names in each dict of tensors that is not an optimizer's."""
    found: dict[str, list[str]] = {}
    with suppress(DoctorError), locate_existing(path) as place:
        checkpoint = open_checkpoint(place)
        state = optimizer_state(checkpoint)
        for tensor in (t for t in checkpoint.tensors if t not in state and t.group is not None):
            found.setdefault(tensor.group or "", []).append(tensor.name)
    return found


def _subscripts(place: str) -> str:
    return "".join(f"[{json.dumps(name)}]" for name in place.split("/") if name)


def _entries(source: Source, line: int, places: list[str], is_too_wide: bool) -> Iterator[Proposal]:
    statement = source.statement_at(line)
    for node in ast.walk(statement) if statement and not hasattr(statement, "body") else ():
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            holder = ast.unparse(node.value)
            for place in (place for place in places if place != ast.literal_eval(node.slice)):
                new = holder + _subscripts(place)
                yield _proposal(f"read {new}", replace(source, node, new))
        elif isinstance(node, ast.Call) and called(node) == "load_state_dict" and is_too_wide:
            given = argument(node, 0, "state_dict")
            for ending in (
                (*filter(None, map(_subscripts, places)), ".state_dict()") if given else ()
            ):
                assert given is not None
                yield _proposal(f"load {ending} of it", replace(source, given, OLD + ending))


def _unwrapped(source: Source, line: int, places: list[str]) -> Iterator[Proposal]:
    """A loop of the program's own may look for the weights' names at the top of the file."""
    for call in source.calls_at(line, "load"):
        if isinstance(source.parents[call], ast.Assign):
            for ending in filter(None, map(_subscripts, places)):
                yield _proposal(f"load {ending} of it", replace(source, call, OLD + ending))


def _prefixes(source: Source, line: int, names: list[str]) -> Iterator[Proposal]:
    """Change the prefix that the function round this line adds to each key, or cuts off."""
    held = [
        ".".join(name.split(".")[:n]) + "."
        for n in (1, 2)
        for name in names
        if name.count(".") >= n
    ]
    prefixes = ["", *list(dict.fromkeys(held))[:_MOST_PREFIXES]]
    statement = source.statement_at(line)
    uses: dict[str, list[ast.expr]] = {}
    for node in ast.walk(source.scope_of(statement)) if statement else ():
        text = getattr(node, "value", None) if isinstance(node, ast.Constant) else None
        cut = getattr(node, "slice", None)
        is_cut = (
            isinstance(cut, ast.Slice) and not cut.upper and isinstance(cut.lower, ast.Constant)
        )
        is_formatted = isinstance(source.parents.get(node), ast.JoinedStr)
        if is_cut or (isinstance(text, str) and _PREFIX.fullmatch(text) and not is_formatted):
            uses.setdefault(ast.unparse(node), []).append(node)  # type: ignore[arg-type]
        elif isinstance(node, ast.JoinedStr) and _PREFIX.fullmatch(
            str(getattr(node.values[0], "value", "")) if node.values else ""
        ):
            uses.setdefault(ast.unparse(node), []).append(node)
    for old, nodes in uses.items():
        for new in dict.fromkeys(_with_prefix(nodes[0], prefix) for prefix in prefixes):
            if new != old:
                yield _proposal(
                    f"{new} in place of {old}", *(replace(source, n, new) for n in nodes)
                )


def _with_prefix(node: ast.expr, prefix: str) -> str:
    if isinstance(node, ast.Subscript):
        return f"{ast.unparse(node.value)}[{len(prefix)}:]" if prefix else ast.unparse(node.value)
    if isinstance(node, ast.JoinedStr):
        return ast.unparse(ast.JoinedStr([ast.Constant(prefix), *node.values[1:]]))
    return repr(prefix)


def _renames(evidence: Evidence) -> Iterator[Proposal]:
    for misfit in evidence.misfits:
        if misfit.sizes or misfit.moves_a_layer:
            continue
        code = renaming_code(misfit.renames, misfit.kept_names)
        at = next((at for at in misfit.lines if is_editable(at.path)), None)
        source = read_source(at.path) if at and code else None
        for call in source.calls_at(at.line, "load_state_dict") if source and at else ():
            if source and (given := argument(call, 0, "state_dict")):
                edit = replace(source, given, f"{{{code}: v for k, v in {OLD}.items()}}")
                basis = Basis.SAME_SHAPES if misfit.is_guess else Basis.MECHANICAL
                yield _proposal("rename the keys as they are loaded", edit, basis=basis)


def _has_the_models_names(evidence: Evidence, path: str) -> bool:
    """Where a load took some of the keys as they are, no prefix stands in its way."""
    accounts = evidence.outcome.observed.accounts
    weights = (weight for account in accounts for weight in account["weights"].values())
    return any(shown(weight["path"] or "") == path for weight in weights)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    # If no weight came from any file, the finding is the program's, and each file may be meant.
    alarms = (
        (path, finding)
        for named, finding in evidence.alarms(*_RULES)
        for path in ([named] if named in evidence.checkpoints else evidence.checkpoints)
    )
    for path, finding in alarms:
        contents, reads = _contents(path), evidence.outcome.observed.reads.get(path, ())
        lines: list[Location] = [*finding.locations[:1], *reads[:1]]
        for at in (at for at in dict.fromkeys(lines) if is_editable(at.path)):
            if source := read_source(at.path):
                is_too_wide = finding.rule in _RULES[:2]
                yield from _entries(source, at.line, list(contents), is_too_wide)
                if not _has_the_models_names(evidence, path):
                    yield from _prefixes(source, at.line, [*chain(*contents.values())])
                    # Training would go on without the state that lies beside the weights.
                    if not is_too_wide and not evidence.outcome.observed.trains:
                        yield from _unwrapped(source, at.line, list(contents))
    yield from _renames(evidence)


SUSPECT = Suspect("loader", propose)
