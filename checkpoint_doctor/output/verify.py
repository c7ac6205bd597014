"""Checks a written file against its plan, before the file gets its name."""

import random
from collections.abc import Iterator, Mapping

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, Tensor, View, tie_groups
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.values.gather import read_box
from checkpoint_doctor.values.numpy_engine import NumpyEngine

_SAMPLES_PER_TENSOR = 16
_MOST_SAMPLES = 1024


def verify(
    planned: Checkpoint, written: Checkpoint, scan: Scan, crcs: Mapping[Storage, int]
) -> None:
    """`scan` is of the written file; `crcs` are those of the bytes that were meant to go in it."""
    problem = next(_problems(planned, written, scan, crcs), None)
    if problem is not None:
        raise DoctorError(
            f"The output failed verification and was discarded: {problem}. The input is unchanged. "
            "If the disk is sound and the input was not being written to, this is a bug in "
            "ckpt-doctor."
        )


def _problems(
    planned: Checkpoint, written: Checkpoint, scan: Scan, crcs: Mapping[Storage, int]
) -> Iterator[str]:
    yield from (defect.message.rstrip(".") for defect in written.defects if defect.remedy)
    if damaged := scan.damaged():
        yield f"{list_text(storage.name for storage in damaged)} did not read back as written"
    before, after = (sorted(c.tensors, key=lambda t: t.key) for c in (planned, written))
    if [tensor.key for tensor in before] != [tensor.key for tensor in after]:
        yield f"keys differ: {list_text({t.key for t in before} ^ {t.key for t in after})}"
    keeps_views = FORMATS[planned.format].keeps_views
    for old, new in zip(before, after, strict=True):
        if _outline(old, keeps_views) != _outline(new, keeps_views):
            yield f"{old.key} has another shape, stride or dtype than planned"
        for ours, theirs in zip(old.storages(), new.storages(), strict=False):
            # Swapping bytes changes the checksum; the samples cover such storages.
            if ours.size_bytes and not ours.big_endian and crcs.get(ours) != scan.crcs.get(theirs):
                yield f"the bytes of {old.key} are not those that were read"
    if keeps_views and written.folder is None and _ties(before) != _ties(after):
        yield "ties between keys changed"
    if (
        planned.document is not None
        and not planned.dropped
        and planned.extras.keys() - written.extras.keys()
    ):
        yield f"{list_text(planned.extras.keys() - written.extras.keys())} went missing"
    yield from _wrong_samples(list(zip(before, after, strict=True)))


def _outline(tensor: Tensor, with_layout: bool) -> tuple[object, ...]:
    view = tensor.view
    return tensor.form, view.shape, view.dtype, view[1:] if with_layout else None


def _ties(tensors: list[Tensor]) -> list[list[str]]:
    return [[tensor.key for tensor in tied] for tied in tie_groups(tensors)]


def _wrong_samples(pairs: list[tuple[Tensor, Tensor]]) -> Iterator[str]:
    """Checksums prove that the disk has what we made. Single elements, read by their own offsets
    rather than through the block kernels, show that we made the right thing.
    """
    rearranged = [(old, new) for old, new in pairs if _was_rearranged(old)]
    dice, engine = random.Random(0), NumpyEngine(1)
    count = max(1, min(_SAMPLES_PER_TENSOR, _MOST_SAMPLES // max(1, len(rearranged))))

    def element(view: View, index: tuple[int, ...], like: View) -> bytes:
        return read_box(view, (index, (1,) * len(index)), like.dtype, engine).tobytes()

    for old, new in dice.sample(rearranged, min(len(rearranged), _MOST_SAMPLES)):
        last = tuple(size - 1 for size in old.view.shape)
        for index in [last, *(tuple(map(dice.randrange, old.view.shape)) for _ in range(count))]:
            if element(old.values, index, new.view) != element(new.view, index, new.view):
                yield f"{old.key} has another value at {list(index)}"


def _was_rearranged(tensor: Tensor) -> bool:
    storage = tensor.values.storage
    if tensor.form is not Form.DENSE or storage is None or not tensor.view.numel:
        return False
    return tensor.source is not None or storage.big_endian
