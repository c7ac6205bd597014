"""Tensors that have a shape but no values."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Form
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class WithoutValues(Facts):
    """These tensors were saved from the meta device."""

    rules = ("meta-tensor",)

    def words(self, reader: Reader) -> Words:
        return Words(
            "Saved from the meta device: there is a shape, but no values. load_state_dict fails.",
            "Save again once the weights are loaded. With offloading or device_map, gather them "
            "first.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    tensors = [tensor for tensor in subject.tensors if tensor.form is Form.META]
    if tensors:
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(tensors), facts=WithoutValues())


RULE = Rule(
    "meta-tensor",
    check,
    summary="A tensor was saved without values",
    symptoms=("cannot copy out of meta tensor", "cannot be called on meta tensors"),
)
