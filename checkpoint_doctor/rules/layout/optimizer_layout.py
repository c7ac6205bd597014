"""Optimizer state that is laid out unlike its parameter."""

from collections.abc import Iterator

from checkpoint_doctor.core import layout
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.steps import lay_out, safe
from checkpoint_doctor.core.text import dims_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class StateLayout(Facts):
    """Optimizer state has other strides than its parameter. These are the first key's."""

    rules = ("optimizer-layout",)
    stride: Dims
    parameter_stride: Dims

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Optimizer state has stride {dims_text(self.stride)}, and its parameter in the model "
            f"{dims_text(self.parameter_stride)}. load_state_dict keeps the difference; a fused "
            "step is then silently wrong on the CPU, or refused.",
            "`fix --model` lays the state out like the model's parameters."
            if reader is Reader.FILE
            else "Copy each state into `torch.empty_like(parameter)` after loading it.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    strides = subject.parameter_strides
    tensors = [
        tensor
        for tensor in (subject.dense if strides else ())
        if tensor in strides
        and not layout.same_layout(tensor.view.shape, tensor.view.stride, strides[tensor])
        and not layout.overlaps(tensor.view.shape, tensor.view.stride)
    ]
    if tensors:
        yield Diagnosis(
            Severity.WARNING,
            Side.PAIR,
            keys_of(tensors),
            facts=StateLayout(stride=tensors[0].view.stride, parameter_stride=strides[tensors[0]]),
            repair=safe(
                "laid out like its parameter", (lay_out(t.key, strides[t]) for t in tensors)
            ),
        )


RULE = Rule(
    "optimizer-layout",
    check,
    summary="Optimizer state is laid out unlike its parameter",
    symptoms=("must have same dtype, device, and layout",),
    needs_model=True,
)
