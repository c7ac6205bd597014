"""Files that end too soon."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import ceil

from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.facts import Facts, Reader, Words
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of, keys_of

# In a shorter row, pruning may leave no zero by chance.
_SHORTEST_ROW = 32


class ZeroTail(Facts):
    """The values stop in the middle of a row of `key`, and every later byte of the file is zero."""

    rules = ("truncated",)
    key: str

    def words(self, reader: Reader) -> Words:
        return Words(
            f"The values break off in the middle of a row of {self.key}, and all after that is "
            "zero. The file loads without complaint, and these tensors are wrong.",
            SALVAGE_THE_REST,
        )


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    yield from defects_of(Fault.TRUNCATED)(subject)
    if not subject.format.hides_reserved_space or checkpoint.defects:
        return
    if (values := subject.values) is None or values.scan.broken:
        return
    for file in checkpoint.folder.shards.values() if checkpoint.folder else [checkpoint]:
        if lost := _zero_tail(subject, values, file.tensors):
            facts = ZeroTail(key=lost[0].key)
            yield Diagnosis(
                Severity.ERROR, Side.FILE, keys_of(lost), remedy=Remedy.SALVAGE, facts=facts
            )


def _zero_tail(subject: Subject, values: Values, tensors: Sequence[Tensor]) -> list[Tensor]:
    summaries = subject.summaries
    offsets = {
        t: t.view.storage.data.base()[1]
        for t in tensors
        if t.view.numel and t.view.storage and t.view.storage.data
    }
    last_first = sorted(offsets, key=offsets.__getitem__, reverse=True)
    zeros = list(takewhile(lambda t: t in summaries and summaries[t].all_zero, last_first))
    cut = next(iter(last_first[len(zeros) :]), None)
    if cut is None or cut not in summaries or not _is_matrix(cut):
        return []
    view, row = cut.view, cut.view.shape[-1]
    if not (view.storage and view.contiguous and view.size_bytes == view.storage.size_bytes):
        return []
    filled = ceil(values.filled_bytes(view.storage) / view.dtype.size_bytes)
    # Padding and triangular masks end in zeros too, but in whole rows of them.
    if filled % row == 0:
        return []
    abrupt = _SHORTEST_ROW <= row < filled < view.numel - row
    if not abrupt and not any(map(_is_matrix, zeros)):
        return []
    # Pruning, or padding on both axes, leaves zeros before the break as well.
    count = min(row, filled)
    before = view._replace(offset_elements=filled - count, shape=(count,), stride=(1,))
    return [] if values.has_zeros(before) else [cut, *reversed(zeros)]


def _is_matrix(tensor: Tensor) -> bool:
    view = tensor.view
    is_weight = "weight" in tensor.leaf.split("_")
    return is_weight and view.dtype.kind is Kind.FLOAT and len(view.shape) > 1


RULE = Rule(
    "truncated",
    check,
    summary="The file is cut short",
    symptoms=(
        "failed finding central directory",
        "unexpected eof",
        "ran out of input",
        "pickle data was truncated",
        "incomplete metadata",
        "metadataincompletebuffer",
        "failed locating file",
        "file is not a zip file",
    ),
)
