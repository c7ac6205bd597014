"""Checks a written file against its plan, before the file gets its name."""

import random
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form, Part, Storage, Tensor, tie_groups
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.core.values import Scan
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.values.arrays import Array, rounding_of, widened
from checkpoint_doctor.values.computed import operand_of
from checkpoint_doctor.values.expression import Operand, expression_of, is_exact, pick

_SAMPLES_PER_TENSOR = 16
_MOST_SAMPLED_TENSORS = 512
# Sums in float32, taken in another order, differ by far less than this share of their size.
_SUMMING_TOLERANCE = 1e-3


def require_none(problems: Iterable[str]) -> None:
    for problem in problems:
        raise DoctorError(
            f"The output failed verification and was discarded: {problem}. The input is unchanged. "
            "If the disk is sound and the input was not being written to, this is a bug in "
            "ckpt-doctor."
        )


def counterparts(planned: Checkpoint, written: Checkpoint) -> list[tuple[Tensor, Tensor]]:
    before, after = (sorted(c.tensors, key=lambda t: t.key) for c in (planned, written))
    if [tensor.key for tensor in before] != [tensor.key for tensor in after]:
        differing = {t.key for t in before} ^ {t.key for t in after}
        require_none([f"keys differ: {list_text(differing)}"])
    return list(zip(before, after, strict=True))


def departures_from_plan(
    planned: Checkpoint, written: Checkpoint, scan: Scan, crcs: Mapping[Storage, int]
) -> Iterator[str]:
    """`scan` is of the written file; `crcs` are those of the bytes that were meant to go in it."""
    yield from (defect.text.rstrip(".") for defect in written.defects if defect.remedy)
    if damaged := scan.damaged():
        yield f"{list_text(storage.name for storage in damaged)} did not read back as written"
    pairs, keeps_views = counterparts(planned, written), FORMATS[planned.format].keeps_views
    for old, new in pairs:
        if _outline(old, keeps_views) != _outline(new, keeps_views):
            yield f"{old.key} has another shape, stride or dtype than planned"
        for ours, theirs in zip(old.storages(), new.storages(), strict=False):
            # Swapping bytes changes the checksum; the samples cover such storages.
            if ours.size_bytes and not ours.big_endian and crcs.get(ours) != scan.crcs.get(theirs):
                yield f"the bytes of {old.key} are not those that were read"
    ties = [_ties([pair[side] for pair in pairs]) for side in (0, 1)]
    if keeps_views and written.folder is None and ties[0] != ties[1]:
        yield "ties between keys changed"
    yield from _wrong_samples(pairs)


def departures_of_companions(parts: Iterable[Part], staged: str, entry: str) -> Iterator[str]:
    """`staged` is the path of the folder's `entry`."""
    for part in parts if entry else ():
        with open(staged.removesuffix(entry) + part.name, "rb") as file:
            if file.read() != part.source().read_all():
                yield f"{part.name} did not read back as written"


def _outline(tensor: Tensor, with_layout: bool) -> tuple[object, ...]:
    view = tensor.view
    return tensor.form, view.shape, view.dtype, view[1:] if with_layout else None


def _ties(tensors: list[Tensor]) -> list[list[str]]:
    return [[tensor.key for tensor in tied] for tied in tie_groups(tensors)]


def _wrong_samples(pairs: list[tuple[Tensor, Tensor]]) -> Iterator[str]:
    """Checksums prove that the disk has what we made. Single elements, worked out from the input
    by their definition rather than in blocks, show that we made the right thing.
    """
    computed, dice = [(old, new) for old, new in pairs if _was_computed(old)], random.Random(0)
    for old, new in dice.sample(computed, min(len(computed), _MOST_SAMPLED_TENSORS)):
        rows = [
            [size - 1, *(dice.randrange(size) for _ in range(_SAMPLES_PER_TENSOR))]
            for size in old.view.shape
        ]
        positions = np.array(rows, np.int64).reshape(len(rows), _SAMPLES_PER_TENSOR + 1)
        expression = operand_of(old.view)
        wrong = _differ(expression, pick(expression, positions), pick(new.view, positions))
        if wrong.any():
            yield f"{old.key} has another value at {positions[:, wrong.argmax()].tolist()}"


def _differ(expression: Operand, expected: Array, found: Array) -> Array:
    if is_exact(expression):
        unequal = expected.view(np.uint8) != found.view(np.uint8)
        return np.asarray(unequal.reshape(len(expected), -1).any(axis=1))
    ours, theirs = (widened(a, expression.dtype).astype(np.float64) for a in (expected, found))
    relative, smallest = rounding_of(expression.dtype)
    scale = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    slack = _SUMMING_TOLERANCE * scale + smallest
    return ~np.isclose(theirs, ours, 2 * relative, slack, equal_nan=True)


def _was_computed(tensor: Tensor) -> bool:
    storage = tensor.view.storage
    if tensor.form is not Form.DENSE or storage is None or not tensor.view.numel:
        return False
    return expression_of(storage) is not None or storage.big_endian
