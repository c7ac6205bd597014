"""Indexes that disagree with their shards."""

from collections.abc import Iterator

from checkpoint_doctor.core.defects import Fault, Remedy
from checkpoint_doctor.core.steps import REWRITE, lossy
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    differing = _keys_with_differing_copies(subject)
    for diagnosis in defects_of(Fault.SHARD_INDEX)(subject):
        if diagnosis.remedy is Remedy.REWRITE and not differing.isdisjoint(diagnosis.keys):
            repair = lossy("kept the copy that the index names", [REWRITE])
            yield diagnosis._replace(repair=repair, remedy=Remedy.NONE)
        else:
            yield diagnosis


def _keys_with_differing_copies(subject: Subject) -> set[str]:
    """Copies whose values were not read count as differing."""
    checkpoint, values = subject.checkpoint, subject.values
    kept = {tensor.key: tensor.view for tensor in checkpoint.tensors if checkpoint.shadowed}
    return {
        copy.key
        for copy in checkpoint.shadowed
        if not (values and (copy.key not in kept or values.equal(kept[copy.key], copy.view)))
    }


RULE = Rule(
    "shard-index",
    check,
    summary="A folder's index disagrees with its shards",
    symptoms=("-of-0", "does not contain tensor", "index.json"),
)
