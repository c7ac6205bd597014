"""Tensors that are not in row-major order."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import GroupKind, Tensor, View
from checkpoint_doctor.core.steps import (
    lay_out,
    safe,
)
from checkpoint_doctor.core.text import dims_text, list_text
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.matching.optimizers import optimizer_state
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of

_FOLLOWS_MODEL = "The layout is the model's own, so it is kept."
_KEEPS_A_TIE = "It shares its memory with another tensor of the model, and a copy would untie them."
_FOLLOWS_OPTIMIZER = (
    "Optimizer state is laid out like this, as for a channels_last model. A fused optimizer is "
    "silently wrong when state and parameter differ in layout, so without --model both are kept."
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
    for reason in (_FOLLOWS_MODEL, _KEEPS_A_TIE, _FOLLOWS_OPTIMIZER):
        if kept := [tensor for tensor in odd if reasons.get(tensor.view) == reason]:
            message = f"Not contiguous, on purpose. {reason}"
            hint = "Give --model to decide." if reason == _FOLLOWS_OPTIMIZER else "Nothing to do."
            yield Diagnosis(Severity.INFO, Side.FILE, keys_of(kept), message, hint)
    # State that is at odds with its parameter is the business of optimizer-layout.
    tensors = [t for t in odd if t.view not in reasons and t not in subject.parameter_strides]
    tensors, meant = _apart_from_channels_last(tensors)
    if meant:
        yield Diagnosis(
            Severity.INFO,
            Side.FILE,
            keys_of(meant),
            "In channels_last order, as `model.to(memory_format=torch.channels_last)` leaves "
            "convolutions. Loading works; safetensors refuses to save them as they are.",
            "`fix` writes the same values in row-major order.",
            safe("made contiguous", map(lay_out, keys_of(meant))),
        )
    if tensors:
        view, sharing = tensors[0].view, [tensor for tensor in tensors if tensor in views]
        yield Diagnosis(
            Severity.WARNING,
            Side.FILE,
            keys_of(tensors),
            "Not contiguous, as after a transpose, permute or slice: shape "
            f"{dims_text(view.shape)} has stride {dims_text(view.stride)}. A default load gives "
            'the right values, but after assign=True or from_pretrained, .view() fails with "view '
            "size is not compatible with input tensor's size and stride\", and safetensors refuses "
            "to save it.",
            "`fix` writes the same values in row-major order."
            + (
                f" {list_text(keys_of(sharing))} then no longer shares memory with another key; "
                "--model keeps that where the model has the tie."
                if sharing
                else ""
            ),
            safe("made contiguous", map(lay_out, keys_of(tensors))),
        )


def _apart_from_channels_last(tensors: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    meant = {t for t in tensors if layout.is_channels_last(t.view.shape, t.view.stride)}
    return [t for t in tensors if t not in meant], [t for t in tensors if t in meant]


def _other_views(subject: Subject, tensors: list[Tensor]) -> set[Tensor]:
    """Return those that cover the very bytes of a contiguous tensor, as its transpose does."""
    whole = {(t.view.storage, t.view.byte_range) for t in subject.dense if t.view.contiguous}
    return {tensor for tensor in tensors if (tensor.view.storage, tensor.view.byte_range) in whole}


def _reasons_to_keep(subject: Subject, odd: list[Tensor], views: set[Tensor]) -> dict[View, str]:
    permuted = [t for t in odd if layout.is_dense(t.view.shape, t.view.stride)]
    state, known = optimizer_state(subject.checkpoint), subject.parameter_strides
    unexplained = {(t.view.shape, t.view.stride) for t in state if t not in known}
    paired = {pair.tensor: pair.wanted for pair in subject.fit.pairs} if subject.fit else {}
    # Another copy of the weights, such as an average, has the same names.
    by_name = {tensor.name: wanted for tensor, wanted in paired.items()}
    # A saved module is its own model.
    groups = subject.checkpoint.groups
    reasons = {
        tensor.view: _KEEPS_A_TIE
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
            reasons[view] = _FOLLOWS_MODEL
        elif (
            (view.shape, view.stride) in unexplained
            and tensor not in paired
            and tensor not in known
        ):
            reasons.setdefault(view, _FOLLOWS_OPTIMIZER)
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
            "The model's own tensor is not "
            f"contiguous{first.location and ', from '}{first.location}: stride "
            f"{dims_text(first.stride or ())}. Loading works, but .view() on it fails, safetensors "
            "refuses to save it, and every torch.save carries the layout on.",
            "Add .contiguous() where it is made, or call checkpoint_doctor.heal(model).",
            locations=tuple(dict.fromkeys(at for tensor in tensors for at in tensor.locations)),
        )


RULE = Rule(
    "non-contiguous",
    check,
    summary="A tensor is not in row-major order",
    symptoms=("view size is not compatible", "non contiguous tensor", "must be contiguous"),
)
