"""Other values of the program's options: their choices, and what the source compares them with."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from checkpoint_doctor.project.syntax import called
from checkpoint_doctor.suspects import knobs
from checkpoint_doctor.suspects.interface import Basis, Evidence, Proposal, Suspect
from checkpoint_doctor.trials.changes import SetArgument

_MOST_HEADS = 64


def _compared_with(evidence: Evidence, value: str) -> Iterator[str]:
    """Yield the texts that stand beside this one: in tests, calls, or as a dict's keys."""
    texts = (source.text for source in evidence.running_sources)
    looks_names_up = any(re.search(r"__dict__\[|getattr\(|globals\(\)", text) for text in texts)
    for source in evidence.running_sources:
        groups: dict[object, list[str]] = {}
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Compare):
                sides = [node.left, *node.comparators]
                variables = tuple(
                    ast.unparse(s) for s in sides if isinstance(s, ast.Name | ast.Attribute)
                )
                groups.setdefault(variables, []).extend(
                    text for side in sides for text in _texts(side)
                )
            elif isinstance(node, ast.Dict):
                groups[node] = [text for key in node.keys if key for text in _texts(key)]
            elif isinstance(node, ast.Call):
                # As in `@register("name")`.
                given = (*node.args[:1], *(item.value for item in node.keywords[:1]))
                groups.setdefault(called(node), []).extend(_texts(given[0]) if given else ())
            elif isinstance(node, ast.Match):
                groups[node] = [text for case in node.cases for text in _texts(case.pattern)]
            elif isinstance(node, ast.Module) and looks_names_up:
                # As in `models.__dict__[name]`.
                groups[node] = [
                    n.name for n in node.body if isinstance(n, ast.FunctionDef | ast.ClassDef)
                ]
        yield from (text for group in groups.values() if value in group for text in group)


def _tested_against(evidence: Evidence, name: str) -> Iterator[str]:
    """The present value may be the one that only an `else` takes."""
    for source in evidence.running_sources:
        for node in (node for node in ast.walk(source.tree) if isinstance(node, ast.Compare)):
            sides = [node.left, *node.comparators]
            if any(name in (getattr(s, "attr", None), getattr(s, "id", None)) for s in sides):
                yield from (text for side in sides for text in _texts(side))


def _texts(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Call | ast.Subscript):
        return []
    constants = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _others(evidence: Evidence, knob: knobs.Knob) -> list[Any]:
    values: list[Any] = list(knob.choices)
    if isinstance(knob.value, bool):
        values = [not knob.value]
    elif not values and isinstance(knob.value, str | None):
        values += _tested_against(evidence, knob.leaf)
        values += _compared_with(evidence, knob.value) if knob.value else ()
    elif not values and evidence.has_figure and type(knob.value) is int and "head" in knob.leaf:
        # No shape shows it, and any divisor of the width may be right.
        values = [n for n in range(1, _MOST_HEADS + 1) if 192 % n == 0]
    return [value for value in dict.fromkeys(values) if value != knob.value]


def propose(evidence: Evidence) -> Iterator[Proposal]:
    if any(evidence.alarms("optimizer-mismatch")):
        # Only a switch that was given: another may well be the one that skips the optimizer.
        given = (knob for knob in knobs.options(evidence) if knob.is_switch and knob.value is True)
        changes = (knob.set(False) for knob in given if not knob.is_of_the_run)
        left_out = (
            change for change in changes if isinstance(change, SetArgument) and not change.new
        )
        yield from (Proposal((change,), Basis.VARIANT) for change in left_out)
    # For any other fault, a choice may help just because the program then does another job.
    if not evidence.misfits and not evidence.has_figure:
        return
    named = " ".join(evidence.checkpoints).lower()
    found = [
        (knob, value)
        for knob in (*knobs.options(evidence), *knobs.config_lines(evidence))
        # A data set's name often chooses the number of classes.
        if not knob.is_of_the_run or (evidence.misfits and knob.leaf.startswith(("data", "name")))
        for value in _others(evidence, knob)
    ]
    # Texts that the checkpoint's name has come first, and switches last.
    found.sort(key=lambda pair: (str(pair[1]).lower() not in named, isinstance(pair[1], bool)))
    for knob, value in found:
        if change := knob.set(value):
            yield Proposal((change,), Basis.VARIANT)


SUSPECT = Suspect("choices", propose)
