"""Tensors whose elements share memory."""

import ast
from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import (
    lay_out,
    safe,
)
from checkpoint_doctor.core.text import dims_text, size_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [t for t in subject.dense if layout.overlaps(t.view.shape, t.view.stride)]
    if tensors:
        view = tensors[0].view
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensors),
            f"Elements share memory, as after expand(): shape {dims_text(view.shape)} has stride "
            f"{dims_text(view.stride)}. A default load gives the right values, but after "
            'assign=True or from_pretrained, writing to it fails with "more than one element of '
            'the written-to tensor refers to a single memory location".',
            "`fix` gives each element its own memory "
            f"({size_text(sum(t.view.size_bytes for t in tensors))} in all).",
            safe("gave each element its own memory", map(lay_out, keys_of(tensors))),
        )
    if subject.fit is not None:
        yield from _in_model(subject.fit)


def _in_model(fit: Fit) -> Iterator[Diagnosis]:
    by_line: dict[str, list[ModelTensor]] = {}
    for wanted in fit.chosen_model_tensors:
        if wanted.shape and wanted.stride and layout.overlaps(wanted.shape, wanted.stride):
            by_line.setdefault(wanted.location, []).append(wanted)
    for location, tensors in by_line.items():
        first = tensors[0]
        if 0 in (first.stride or ()):
            outcome = (
                'fails on every file, with "more than one element of the written-to tensor refers '
                'to a single memory location", although the shapes are equal'
            )
        else:
            outcome = "writes over its own values, and silently leaves wrong ones"
        changed = _with_clone(first.code)
        yield Diagnosis(
            Severity.ERROR if fit.model.loader.copies else Severity.INFO,
            Side.MODEL,
            tuple(tensor.name for tensor in tensors),
            f"The model registers an expanded tensor{location and ' at '}{location}: shape "
            f"{dims_text(first.shape or ())}, stride {dims_text(first.stride or ())}. "
            f"load_state_dict {outcome}. No change to the checkpoint helps.",
            (f"Change that line to `{changed}`" if changed else "Add .clone() where it is made")
            + ", or call checkpoint_doctor.heal(model) before loading.",
            locations=first.locations,
        )


def _with_clone(code: str) -> str | None:
    """Return the line of code with `.clone()` after the tensor that it registers."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).rpartition(".")[2]
            position = {"register_buffer": 1, "Parameter": 0, "Buffer": 0}.get(called)
            if position is not None and position < len(node.args):
                old = ast.get_source_segment(code, node.args[position]) or ""
                binds = isinstance(node.args[position], ast.Call | ast.Name | ast.Attribute)
                head, _, tail = code.rpartition(old)
                return f"{head}{old if binds else f'({old})'}.clone(){tail}"
    return None


RULE = Rule(
    "expanded",
    check,
    summary="Several elements of a tensor share one memory location",
    symptoms=(
        "more than one element of the written-to tensor",
        "whose dimensions in the model are",
    ),
)
