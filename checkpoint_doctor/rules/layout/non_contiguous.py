"""Tensors that are not in row-major order."""

from collections.abc import Iterator
from typing import Literal

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import GroupKind, Tensor, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import lay_out, safe
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_Reason = Literal["model", "tie", "optimizer"]
_REASONS: dict[_Reason, str] = {
    "model": "The layout is the model's own.",
    "tie": "It shares its memory with another tensor of the model, and a copy would untie them.",
    "optimizer": "Optimizer state has this layout too, and a fused optimizer is silently wrong "
    "when state and parameter differ in layout.",
}


class KeptLayout(Facts):
    """These tensors are not contiguous, and `fix` keeps them so for the sake of `reason`."""

    rules = ("non-contiguous",)
    told_apart_by = ("reason",)
    reason: _Reason

    def words(self, reader: Reader) -> Words:
        message = f"Not contiguous, and kept so. {_REASONS[self.reason]}"
        asks = self.reason == "optimizer" and reader is Reader.FILE
        return Words(message, "Give --model to decide." if asks else "Nothing to do.")


class StridedInFile(Facts):
    """These tensors are not in row-major order. `shape` and `stride` are the first one's."""

    rules = ("non-contiguous",)
    shape: Dims
    stride: Dims
    is_channels_last: bool
    # The keys that cover the bytes of another key, and no longer would after a repair.
    sharing: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        hint = "`fix` writes the same values in row-major order."
        if self.is_channels_last:
            return Words(
                "In channels_last order. Loading works; safetensors refuses to save them.", hint
            )
        if self.sharing:
            hint += (
                f" {list_text(self.sharing)} then no longer shares memory with another key; "
                "--model keeps that where the model has the tie."
            )
        return Words(
            f"Not contiguous: shape {dims_text(self.shape)} has stride {dims_text(self.stride)}. A "
            "default load is right, but after assign=True or from_pretrained, .view() fails and "
            "safetensors refuses to save it.",
            hint,
        )


class StridedInModel(Facts):
    """The model's own tensors are not in row-major order. The first is made at `location`."""

    rules = ("non-contiguous",)
    stride: Dims
    location: str

    def words(self, reader: Reader) -> Words:
        origin = f", from {self.location}" if self.location else ""
        return Words(
            f"The model's own tensor is not contiguous{origin}: stride {dims_text(self.stride)}. "
            "Loading works, but .view() on it fails and safetensors refuses to save it.",
            "Add .contiguous() where it is made, or call checkpoint_doctor.heal(model).",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    odd = [
        tensor
        for tensor in subject.dense
        if not tensor.view.contiguous and not layout.overlaps(tensor.view.shape, tensor.view.stride)
    ]
    if odd:
        yield from _in_file(subject, odd)
    if subject.fit is not None:
        yield from _in_model(subject.fit)


def _in_file(subject: Subject, odd: list[Tensor]) -> Iterator[Diagnosis]:
    views = _other_views(subject, odd)
    reasons = _reasons_to_keep(subject, odd, views)
    for reason in _REASONS:
        if kept := [tensor for tensor in odd if reasons.get(tensor.view) == reason]:
            yield Diagnosis(
                Severity.INFO, Side.FILE, keys_of(kept), facts=KeptLayout(reason=reason)
            )
    # `optimizer-layout` reports state that is laid out unlike its parameter.
    tensors = [t for t in odd if t.view not in reasons and t not in subject.parameter_strides]
    last = {t for t in tensors if layout.is_channels_last(t.view.shape, t.view.stride)}
    for is_channels_last in (True, False):
        if alike := [tensor for tensor in tensors if (tensor in last) == is_channels_last]:
            yield Diagnosis(
                Severity.INFO if is_channels_last else Severity.WARNING,
                Side.FILE,
                keys_of(alike),
                repair=safe("made contiguous", map(lay_out, keys_of(alike))),
                facts=StridedInFile(
                    shape=alike[0].view.shape,
                    stride=alike[0].view.stride,
                    is_channels_last=is_channels_last,
                    sharing=keys_of(tensor for tensor in alike if tensor in views),
                ),
            )


def _other_views(subject: Subject, tensors: list[Tensor]) -> set[Tensor]:
    """Return those that cover the very bytes of a contiguous tensor, as its transpose does."""
    whole = {(t.view.storage, t.view.byte_range) for t in subject.dense if t.view.contiguous}
    return {tensor for tensor in tensors if (tensor.view.storage, tensor.view.byte_range) in whole}


def _reasons_to_keep(
    subject: Subject, odd: list[Tensor], views: set[Tensor]
) -> dict[View, _Reason]:
    permuted = [t for t in odd if layout.is_dense(t.view.shape, t.view.stride)]
    state, known = optimizer_state(subject.checkpoint), subject.parameter_strides
    unexplained = {(t.view.shape, t.view.stride) for t in state if t not in known}
    paired = {pair.tensor: pair.wanted for pair in subject.fit.pairs} if subject.fit else {}
    # Another copy of the weights, such as an average, has the same names.
    by_name = {tensor.name: wanted for tensor, wanted in paired.items()}
    # A saved module is its own model.
    groups = subject.checkpoint.groups
    reasons: dict[View, _Reason] = {
        tensor.view: "tie"
        for tensor in views.intersection(permuted)
        if (tensor in paired and paired[tensor].within)
        or (tensor.group is not None and groups[tensor.group].kind is GroupKind.MODULE)
    }
    for tensor in permuted:
        view, wanted = tensor.view, by_name.get(tensor.name)
        stride = known.get(tensor)
        if (
            wanted
            and wanted.shape == view.shape
            and layout.is_channels_last(view.shape, view.stride)
        ):
            stride = wanted.stride
        if stride is not None and layout.same_layout(view.shape, view.stride, stride):
            reasons[view] = "model"
        elif (
            (view.shape, view.stride) in unexplained
            and tensor not in paired
            and tensor not in known
        ):
            reasons.setdefault(view, "optimizer")
    return reasons


def _in_model(fit: Fit) -> Iterator[Diagnosis]:
    tensors = [
        wanted
        for wanted in fit.chosen_model_tensors
        # A view of another tensor would be untied by a copy.
        if not wanted.within
        and wanted.shape
        and wanted.stride
        and not layout.is_contiguous(wanted.shape, wanted.stride)
        and not layout.overlaps(wanted.shape, wanted.stride)
        and not layout.is_channels_last(wanted.shape, wanted.stride)
    ]
    if tensors:
        first = tensors[0]
        yield Diagnosis(
            Severity.WARNING if fit.model.loader.copies else Severity.INFO,
            Side.MODEL,
            tuple(tensor.name for tensor in tensors),
            facts=StridedInModel(stride=first.stride or (), location=first.location),
            locations=tuple(dict.fromkeys(at for tensor in tensors for at in tensor.locations)),
        )


RULE = Rule(
    "non-contiguous",
    check,
    summary="A tensor is not in row-major order",
    symptoms=("view size is not compatible", "non contiguous tensor", "must be contiguous"),
)
