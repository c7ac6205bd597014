"""The part of `diff` that reads values."""

import math

from checkpoint_doctor.core.dtypes import UINT8
from checkpoint_doctor.core.index import Checkpoint, Form, Storage, Tensor, View, whole_view
from checkpoint_doctor.core.progress import Advance, Progress
from checkpoint_doctor.core.results.diff import ValueChange
from checkpoint_doctor.core.values import Scan, Values
from checkpoint_doctor.diagnosis.interleaved import contiguous_copies
from checkpoint_doctor.values.compare import compare
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.gather import distinct_values
from checkpoint_doctor.values.probe import Probe
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.values.threads import run_all

_MOST_SEGMENTS_COMPARED = 8


class Comparer:
    def __init__(self, atol: float, rtol: float, jobs: int | None, progress: Progress) -> None:
        self._tolerances = atol, rtol
        self._engine = engine_for(jobs=jobs)
        self._progress = progress
        self._hasher = Probe(Scan(), self._engine)
        self._stand_ins: dict[View, View] = {}

    def read(self, checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> Values:
        """Verify the checksums, so that damage is not taken for a change."""
        probe = read_values(
            checkpoint, self._engine, self._progress, tensors=list(tensors.values())
        )
        self._hasher.scan.broken |= probe.scan.broken
        self._stand_ins |= contiguous_copies((tensor.view for tensor in tensors.values()), probe)
        return probe

    def changes(self, pairs: dict[str, tuple[Tensor, Tensor]]) -> dict[str, ValueChange | None]:
        """Compare the pairs of equal shape. None marks those that cannot be compared."""
        names = [name for name, (old, new) in pairs.items() if old.view.shape == new.view.shape]
        found = {}

        def work(name: str, advance: Advance) -> None:
            found[name] = self._change(*pairs[name])
            advance(pairs[name][0].view.size_bytes)

        with self._progress(
            "comparing", sum(pairs[name][0].view.size_bytes for name in names)
        ) as advance:
            run_all(work, names, self._engine.jobs, advance)
        return {name: found[name] for name in names}

    def _fastest(self, view: View) -> View:
        return self._stand_ins.get(view, view)

    def _change(self, old: Tensor, new: Tensor) -> ValueChange | None:
        before, after = _contents(old), _contents(new)
        if old.form is not new.form or len(before) != len(after):
            return None
        changed = total = 0
        comparable = old.coding == new.coding
        absolute = relative = old_squares = new_squares = gap_squares = 0.0
        for first, second in zip(before, after, strict=True):
            # Indices and scales are compared too, since they change what the values mean.
            count = 0 if _describes_values(old, first) else first.numel
            if first.shape != second.shape:
                comparable, total = False, total + count
                continue
            if first.stride == second.stride and not (first.walkable and second.walkable):
                first, second = distinct_values(first), distinct_values(second)  # noqa: PLW2901
            if first.numel and not (self._hasher.can_read(first) and self._hasher.can_read(second)):
                return None
            if not count:
                comparable = comparable and not compare(first, second, self._engine).changed
                continue
            result = compare(
                self._fastest(first), self._fastest(second), self._engine, *self._tolerances
            )
            repeats = count // max(first.numel, 1)
            changed, total = changed + result.changed * repeats, total + count
            old_squares += result.squares_before * repeats
            new_squares += result.squares_after * repeats
            gap_squares += result.squares_of_gaps * repeats
            absolute = max(absolute, result.largest_absolute)
            relative = max(relative, result.largest_relative)
        if not comparable:
            changed = total = max(total, 1)
        if not comparable or (changed and not old.view.dtype.is_number):
            # The stored codes do not show how much the values changed.
            absolute = relative = gap_squares = math.inf
        return ValueChange(
            changed=changed,
            total=total,
            largest_absolute=absolute,
            largest_relative=relative,
            norm_before=math.sqrt(old_squares),
            norm_after=math.sqrt(new_squares),
            distance=math.sqrt(gap_squares),
        )

    def renames(self, removed: dict[str, Tensor], added: dict[str, Tensor]) -> dict[str, str]:
        """Pair tensors with the very same values."""
        outlines = [
            {(t.view.shape, t.view.dtype) for t in side.values()} for side in (removed, added)
        ]
        shared = outlines[0] & outlines[1]
        alike: dict[tuple[object, ...], tuple[list[str], list[str]]] = {}
        for position, side in enumerate((removed, added)):
            for name, tensor in side.items():
                outline = (tensor.view.shape, tensor.view.dtype)
                if (
                    outline in shared
                    and tensor.form is Form.DENSE
                    and (digest := self._hasher.sha256(self._fastest(tensor.view)))
                ):
                    alike.setdefault((*outline, digest), ([], []))[position].append(name)
        return {old: new for names in alike.values() for old, new in _paired(*names).items()}


def _paired(old_names: list[str], new_names: list[str]) -> dict[str, str]:
    """Where several tensors are alike, go by the longest common ending of names, then by order."""
    pairs: dict[str, str] = {}
    free = dict.fromkeys(new_names)
    for depth in range(_MOST_SEGMENTS_COMPARED if len(old_names + new_names) > 2 else 0, -1, -1):
        endings: dict[tuple[str, ...], list[str]] = {}
        for name in reversed(free):
            endings.setdefault(tuple(name.split(".")[::-1][:depth]), []).append(name)
        for name in old_names:
            candidates = endings.get(tuple(name.split(".")[::-1][:depth]))
            if candidates and name not in pairs:
                pairs[name] = candidates.pop()
                del free[pairs[name]]
    return pairs


def _describes_values(tensor: Tensor, view: View) -> bool:
    has_parts = tensor.form in (Form.SPARSE, Form.QUANTIZED)
    return has_parts and view in tensor.parts and view.dtype is not tensor.view.dtype


def _contents(tensor: Tensor) -> list[View]:
    storage = tensor.view.storage
    packed = tensor.form is Form.FOREIGN or (
        not tensor.view.readable and tensor.form is Form.QUANTIZED
    )
    main = [] if storage is None else [_as_bytes(storage) if packed else tensor.view]
    return [*main, *tensor.parts]


def _as_bytes(storage: Storage) -> View:
    return whole_view(storage, (storage.size_bytes,), UINT8)
