"""Tensors that have a shape but no values."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [tensor for tensor in subject.tensors if tensor.form is Form.META]
    if tensors:
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys_of(tensors),
            "Saved from the meta device: there is a shape, but no values. load_state_dict fails "
            'with "Cannot copy out of meta tensor; no data!".',
            "Save again once the weights are loaded. With offloading or device_map, gather them "
            "first.",
        )


RULE = Rule(
    "meta-tensor",
    check,
    summary="A tensor was saved without values",
    symptoms=("cannot copy out of meta tensor", "cannot be called on meta tensors"),
)
