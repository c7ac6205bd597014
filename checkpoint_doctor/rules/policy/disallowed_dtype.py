"""The allowed-dtypes policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed = subject.policy.dtypes
    if allowed is None:
        return
    if tensors := [tensor for tensor in subject.tensors if tensor.view.dtype.name not in allowed]:
        found = list_text(sorted({tensor.view.dtype.name for tensor in tensors}))
        message = (
            f"Tensors are {found}, and the configuration allows only "
            f"{list_text(sorted(allowed), 9)}."
        )
        yield Diagnosis(
            Severity.ERROR, Side.FILE, keys_of(tensors), message, "Cast them with `fix --dtype`."
        )


RULE = Rule(
    "disallowed-dtype",
    check,
    summary="The configuration does not allow this dtype",
)
