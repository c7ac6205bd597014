"""Bytes that changed after they were saved."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import keys_using
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from defects_of(Fault.CHECKSUM)(subject)
    checkpoint = subject.checkpoint
    damaged = subject.values.scan.mismatched() if subject.values else set()
    damaged = damaged.intersection(checkpoint.storages) if damaged else damaged
    if damaged:
        keys = keys_using(checkpoint.tensors, damaged)
        # Damage to code, or to an archive around the whole file, cannot be cut away.
        contained = all(not storage.pinned for storage in damaged)
        yield Diagnosis(
            Severity.ERROR,
            Side.FILE,
            keys,
            f"The bytes of {list_text(sorted(storage.name for storage in damaged))} do not match "
            "their checksum: they changed after saving. torch.load does not check, and silently "
            "gives wrong values.",
            SALVAGE_THE_REST if contained else "Download or save the file again.",
            remedy=Remedy.SALVAGE if contained else Remedy.NONE,
        )


RULE = Rule(
    "checksum-mismatch",
    check,
    summary="Bytes changed after the file was saved",
    symptoms=("bad crc-32", "crc-32 check failed"),
)
