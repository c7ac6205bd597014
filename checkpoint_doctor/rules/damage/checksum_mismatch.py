"""Bytes that changed after they were saved."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import GET_A_NEW_COPY, SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import keys_using
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of


class ChangedBytes(Facts):
    """The bytes of these records of the archive do not match their CRC-32."""

    rules = ("checksum-mismatch",)
    records: tuple[str, ...]
    can_salvage: bool

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The bytes of {list_text(self.records)} do not match their checksum. torch.load does "
            "not check, and silently gives wrong values.",
            SALVAGE_THE_REST if self.can_salvage else GET_A_NEW_COPY,
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from defects_of(Fault.CHECKSUM)(subject)
    checkpoint = subject.checkpoint
    damaged = subject.values.scan.mismatched() if subject.values else set()
    damaged = damaged.intersection(checkpoint.storages) if damaged else damaged
    if damaged:
        keys = keys_using(checkpoint.tensors, damaged)
        records = tuple(sorted(storage.name for storage in damaged))
        # Damage to code, or to an archive around the whole file, cannot be cut away.
        contained = all(not storage.pinned for storage in damaged)
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys,
            facts=ChangedBytes(records=records, can_salvage=contained),
            remedy=Remedy.SALVAGE if contained else Remedy.NONE,
        )


RULE = Rule(
    "checksum-mismatch",
    check,
    summary="Bytes changed after the file was saved",
    symptoms=("bad crc-32", "crc-32 check failed"),
)
