"""Values that differ from those a manifest recorded."""

from collections.abc import Iterator

from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, keys_of


class HashesDiffer(Facts):
    """The values of these tensors do not have the SHA-256 that the manifest records."""

    rules = ("hash-mismatch",)
    count: int

    def words(self, reader: Reader) -> Words:
        return Words(
            "The values differ from the hashes in the manifest.",
            "Restore the file. If the change is meant, make the manifest again with --hashes.",
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    fit, values = subject.fit, subject.values
    if fit is None or values is None:
        return
    tensors = [
        tensor
        for tensor, wanted in fit.pairs
        if wanted.sha256 is not None and values.sha256(tensor.view) not in (None, wanted.sha256)
    ]
    if tensors:
        facts = HashesDiffer(count=len(tensors))
        yield Diagnosis(Severity.ERROR, Side.PAIR, keys_of(tensors), facts=facts)


RULE = Rule(
    "hash-mismatch",
    check,
    summary="Values differ from the hashes in the manifest",
    needs_model=True,
)
