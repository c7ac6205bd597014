"""Tensors whose elements share memory."""

import ast
from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelTensor
from checkpoint_doctor.core.steps import lay_out, safe
from checkpoint_doctor.core.text import dims_text, size_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class ExpandedInFile(Facts):
    """Elements of these tensors share memory. `shape` and `stride` are the first one's."""

    rules = ("expanded",)
    shape: Dims
    stride: Dims
    # Of all of them, once each element has its own memory.
    full_size_bytes: int

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Elements share memory: shape {dims_text(self.shape)} has stride "
            f"{dims_text(self.stride)}. A default load is right, but after assign=True or "
            "from_pretrained, writing to it fails.",
            f"`fix` gives each element its own memory ({size_text(self.full_size_bytes)} in all).",
        )


class ExpandedInModel(Facts):
    """The model registers a tensor whose elements share memory, at `location`."""

    rules = ("expanded",)
    shape: Dims
    stride: Dims
    location: str
    # That line with `.clone()` added, where it could be parsed.
    cloning_line: str | None

    def words(self, reader: Reader) -> Words:
        at = f" at {self.location}" if self.location else ""
        outcome = "fails on every file" if 0 in self.stride else "silently leaves wrong values"
        line = self.cloning_line
        change = f"change that line to `{line}`" if line else "add .clone() where it is made."
        return Words(
            f"The model registers an expanded tensor{at}: shape {dims_text(self.shape)}, stride "
            f"{dims_text(self.stride)}. load_state_dict {outcome}. No change to the checkpoint "
            "helps.",
            f"Call checkpoint_doctor.heal(model) before loading, or {change}",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [t for t in subject.dense if layout.overlaps(t.view.shape, t.view.stride)]
    if tensors:
        view, size_bytes = tensors[0].view, sum(t.view.size_bytes for t in tensors)
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensors),
            repair=safe("gave each element its own memory", map(lay_out, keys_of(tensors))),
            facts=ExpandedInFile(shape=view.shape, stride=view.stride, full_size_bytes=size_bytes),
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
        yield Diagnosis(
            Severity.ERROR if fit.model.loader.copies else Severity.INFO,
            Side.MODEL,
            tuple(tensor.name for tensor in tensors),
            facts=ExpandedInModel(
                shape=first.shape or (),
                stride=first.stride or (),
                location=location,
                cloning_line=_with_clone(first.code),
            ),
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
