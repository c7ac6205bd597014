"""Indexes that disagree with their shards."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.steps import REWRITE, lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint, values = subject.checkpoint, subject.values
    copies = {tensor.key: tensor for tensor in checkpoint.shadowed}
    for diagnosis in defects_of(Fault.SHARD_INDEX)(subject):
        is_about_copies = bool(copies) and set(diagnosis.keys) == copies.keys()
        if is_about_copies and not (
            values
            and all(
                values.equal(t.view, copies[t.key].view)
                for t in checkpoint.tensors
                if t.key in copies
            )
        ):
            repair = lossy("kept the copy that the index names", [REWRITE])
            yield diagnosis._replace(repair=repair, remedy=Remedy.NONE)
        else:
            yield diagnosis


RULE = Rule(
    "shard-index",
    check,
    summary="A folder's index disagrees with its shards",
    symptoms=("-of-0", "does not contain tensor", "index.json"),
)
