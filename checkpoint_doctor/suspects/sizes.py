"""Other numbers, by the ratio or the difference between the file's sizes and the model's."""

import ast
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from checkpoint_doctor.matching.depth import layer_counts
from checkpoint_doctor.matching.names import unwrapped
from checkpoint_doctor.project.syntax import Source
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.watching.observed import Misfit

_MOST_PAIRS, _LONGEST_BLOCK = 6, 6


def _pairs(misfit: Misfit) -> list[tuple[int, int]]:
    """Return what the model has and what the file has: of a dimension, or of a number of layers."""
    counts = Counter(
        (wanted, held)
        for shapes in misfit.sizes.values()
        for held, wanted in zip(*shapes, strict=False)
        if held != wanted and held and wanted
    )
    return [*(pair for pair, _ in counts.most_common(_MOST_PAIRS)), *_depth_pairs(misfit)]


def _depth_pairs(misfit: Misfit) -> list[tuple[int, int]]:
    ours = layer_counts(map(unwrapped, misfit.model.tensors))
    theirs = layer_counts(map(unwrapped, (*misfit.kept_names, *misfit.renames)))
    pairs = ((ours[at], theirs[at]) for at in ours if theirs.get(at, ours[at]) != ours[at])
    return list(dict.fromkeys(pairs))


def _numbers(value: int, pairs: list[tuple[int, int]]) -> dict[int, int]:
    """Return other values, each with a rank: the lower, the likelier."""
    found: dict[int, int] = {}
    for wanted, held in pairs:
        root = math.sqrt(held / wanted) * value
        guesses = [
            (held, 0 if value == wanted else None),
            (value * held // wanted, 1 if value * held % wanted == 0 else None),
            (round(root), 1 if value > 1 and root.is_integer() else None),
            (value + held - wanted, 1 if abs(wanted - value) <= 2 else 3),
        ]
        for number, rank in guesses:
            if rank is not None and number > 0 and number != value:
                is_factor = value > 1 and wanted % value == 0
                adjusted = rank + 1 if rank == 1 and not is_factor else rank
                found[number] = min(found.get(number, adjusted), adjusted)
    return found


def _values(value: Any, pairs: list[tuple[int, int]]) -> Iterator[tuple[int, Any]]:
    if isinstance(value, str) and value.isdecimal():
        yield from ((rank, str(number)) for rank, number in _values(int(value), pairs))
    elif type(value) is int:
        yield from ((rank, number) for number, rank in _numbers(value, pairs).items())
    elif type(value) is float and value > 0:
        yield from ((2, value * held / wanted) for wanted, held in pairs[:1])
    elif isinstance(value, list | tuple) and all(type(item) is int for item in value):
        if (every := [dict(pairs).get(item, item) for item in value]) != list(value):
            yield 0, every
        for at, item in enumerate(value):
            yield from (
                (rank, [*value[:at], n, *value[at + 1 :]]) for rank, n in _values(item, pairs)
            )


def _deeper(value: Any, misfits: Iterable[Misfit]) -> Iterator[tuple[int, Any]]:
    """In a Sequential, a block takes several numbers: a convolution, a norm, an activation."""
    for wanted, held in (pair for misfit in misfits for pair in _depth_pairs(misfit)):
        for length in range(2, _LONGEST_BLOCK + 1) if type(value) is int else ():
            if (held - wanted) % length == 0 and abs(value * length - wanted) <= 2 * length:
                yield 0, value + (held - wanted) // length


def _in_a_table(source: Source, node: ast.AST) -> bool:
    """Tell whether a value is a class's attribute or a dict's item, as those of variants are."""
    holder = next(n for n in source.around(node) if isinstance(n, ast.Dict | ast.Call | ast.stmt))
    return isinstance(holder, ast.Dict) or isinstance(source.parents[holder], ast.ClassDef)


def propose(evidence: Evidence) -> Iterator[Proposal]:
    pairs = list(dict.fromkeys(pair for misfit in evidence.misfits for pair in _pairs(misfit)))
    if not pairs:
        return
    building = {line for misfit in evidence.misfits for lines in misfit.built for line in lines}
    ranked: list[tuple[Basis, float, knobs.Knob, Any]] = [
        (Basis.SIZE, rank, knob, value)
        for knob in (*knobs.options(evidence), *knobs.config_lines(evidence))
        if not knob.is_of_the_run and not knob.choices
        for rank, value in (*_deeper(knob.value, evidence.misfits), *_values(knob.value, pairs))
    ]
    for source in evidence.running_sources:
        lines = {at.line for at in building if at.path == source.path}
        literals = list(knobs.literals(source))
        # Where the file has the value under the same name already, that is a variant to select.
        # Copying its sizes into another would fit, and keep the other's remaining settings.
        defined = {(knob.name, knob.value) for node, knob in literals if _in_a_table(source, node)}
        for node, knob in literals:
            statement = source.statement_at(node.lineno)
            span = range(statement.lineno, (statement.end_lineno or 0) + 1) if statement else ()
            builds = not hasattr(statement, "body") and not lines.isdisjoint(span)
            if not knob.is_of_the_run and (builds or knob.name) and not isinstance(knob.value, str):
                # A call outside of the model's own code is where a person would make the change.
                is_outermost = any(
                    s[-1].path == source.path for m in evidence.misfits for s in m.built if s
                )
                bonus = (0 if builds else 0.5) + (0 if is_outermost else 0.25)
                found = (*_deeper(knob.value, evidence.misfits), *_values(knob.value, pairs))
                new = ((r, v) for r, v in found if (knob.name, v) not in defined)
                ranked += [(Basis.LITERAL, r + bonus, knob, v) for r, v in new if r < 2 or builds]
    for basis, rank, knob, value in sorted(ranked, key=lambda entry: entry[:2]):
        if change := knob.set(value):
            yield Proposal((change,), basis, rank=int(rank))


SUSPECT = Suspect("sizes", propose)
