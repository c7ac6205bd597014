"""Containers whose structure is broken."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import keys_using
from checkpoint_doctor.rules.interface import Diagnosis, ReaderDefect, Rule, Subject, defects_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    yield from defects_of(Fault.MALFORMED)(subject)
    broken = subject.values.scan.broken if subject.values else {}
    if storages := [storage for storage in subject.checkpoint.storages if storage in broken]:
        facts = ReaderDefect(
            fault=Fault.MALFORMED,
            measured={"records": [storage.name for storage in storages]},
            detail=broken[storages[0]],
            advice=SALVAGE_THE_REST,
            files=(),
        )
        keys = keys_using(subject.checkpoint.tensors, set(storages))
        remedy = Remedy.NONE if any(storage.pinned for storage in storages) else Remedy.SALVAGE
        yield Diagnosis(Severity.ERROR, Side.FILE, keys, facts, remedy=remedy)


RULE = Rule(
    "malformed",
    check,
    summary="The file's structure is broken",
    symptoms=(
        "error while deserializing header",
        "invalid header or archive is corrupted",
        "storage has wrong",
        "invalid load key",
    ),
)
