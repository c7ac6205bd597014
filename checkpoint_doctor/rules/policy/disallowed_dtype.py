"""The allowed-dtypes policy."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class DisallowedDtypes(Facts):
    """Tensors have dtypes that `allowed-dtypes` does not list."""

    rules = ("disallowed-dtype",)
    found: tuple[str, ...]
    allowed: tuple[str, ...]

    def words(self, reader: Reader) -> Words:
        return Words(
            f"Tensors are {list_text(self.found)}, and the configuration allows only "
            f"{list_text(self.allowed, 9)}.",
            "Cast them with `fix --dtype`.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    allowed = subject.policy.dtypes
    if allowed is None:
        return
    if tensors := [tensor for tensor in subject.tensors if tensor.view.dtype.name not in allowed]:
        found = tuple(sorted({tensor.view.dtype.name for tensor in tensors}))
        facts = DisallowedDtypes(found=found, allowed=tuple(sorted(allowed)))
        yield Diagnosis(Severity.ERROR, Side.FILE, keys_of(tensors), facts=facts)


RULE = Rule(
    "disallowed-dtype",
    check,
    summary="The configuration does not allow this dtype",
)
