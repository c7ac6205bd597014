"""Files that end too soon."""

from collections.abc import Iterator
from itertools import takewhile

from checkpoint_doctor.core.defects import SALVAGE_THE_REST, Fault, Remedy
from checkpoint_doctor.core.dtypes import Kind
from checkpoint_doctor.core.findings import Severity, Side
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.rules.interface import Diagnosis, Rule, Subject, defects_of, keys_of


def check(subject: Subject) -> Iterator[Diagnosis]:
    checkpoint = subject.checkpoint
    yield from defects_of(Fault.TRUNCATED)(subject)
    # Nothing else shows this in a format whose header comes first, and that has no checksums.
    if subject.values is None or checkpoint.format != "safetensors" or checkpoint.defects:
        return
    for file in checkpoint.folder.shards.values() if checkpoint.folder else [checkpoint]:
        if lost := _never_downloaded(subject, file.tensors):
            message = (
                f"The values break off in the middle of a row of {lost[0].key}, and all after that "
                "is zero, as after a download that reserved its space. The file loads without "
                "complaint, and these tensors are wrong."
            )
            yield Diagnosis(
                Severity.ERROR,
                Side.FILE,
                keys_of(lost),
                message,
                SALVAGE_THE_REST,
                None,
                Remedy.SALVAGE,
            )


def _never_downloaded(subject: Subject, tensors: list[Tensor]) -> list[Tensor]:
    summaries = subject.summaries
    if not any(summaries[t].all_zero and _is_matrix(t) for t in tensors if t in summaries):
        return []
    offsets = {
        t: t.view.storage.data.base()[1]
        for t in tensors
        if t.view.numel and t.view.storage and t.view.storage.data
    }
    last_first = sorted(offsets, key=offsets.__getitem__, reverse=True)
    zeros = list(takewhile(lambda t: t in summaries and summaries[t].all_zero, last_first))
    if len(zeros) == len(last_first) or not any(map(_is_matrix, zeros)):
        return []
    cut = last_first[len(zeros)]
    assert subject.values is not None
    assert cut.view.storage is not None
    if cut not in summaries or not _is_matrix(cut):
        return []
    # Padding and triangular masks end in zeros too, but in whole rows of them.
    width, filled_bytes = cut.view.dtype.size_bytes, subject.values.filled_bytes(cut.view.storage)
    ends_mid_row = -filled_bytes % (cut.view.shape[-1] * width) >= width
    return [cut, *reversed(zeros)] if ends_mid_row else []


def _is_matrix(tensor: Tensor) -> bool:
    view = tensor.view
    return view.dtype.kind is Kind.FLOAT and len(view.shape) > 1 and "weight" in tensor.leaf


RULE = Rule(
    "truncated",
    check,
    summary="The file is cut short",
    what="A download, copy or save was interrupted. The finding says how many bytes are missing "
    "and which tensors are lost.",
    consequence="Loading fails. A failed `torch.save` has already destroyed the file it replaced.",
    example='torch.save(state, "tmp.pt")\n'
    'os.replace("tmp.pt", "last.pt")  # never leaves half a file',
    repair="Safe if only the zip directory is lost. Otherwise `fix --salvage` writes the tensors "
    "that are whole, lists the others, and exits 1.",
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
