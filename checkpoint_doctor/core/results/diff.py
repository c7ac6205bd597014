"""What `diff` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from checkpoint_doctor.core.display import Displayed, Row
from checkpoint_doctor.core.results.files import FileReport, TensorInfo


@dataclass(frozen=True, slots=True, kw_only=True)
class ValueChange:
    """How many of a tensor's values differ, and by how much."""

    changed: int
    total: int
    largest_absolute: float
    largest_relative: float
    # L2 norms: of the values before and after, and of their difference.
    norm_before: float = 0.0
    norm_after: float = 0.0
    distance: float = 0.0

    @property
    def relative_error(self) -> float:
        if self.norm_before and self.distance < inf:
            return self.distance / self.norm_before
        return inf if self.distance else 0.0

    @property
    def cosine(self) -> float | None:
        before, after, distance = self.norm_before, self.norm_after, self.distance
        if not (before and after and before + after + distance < inf):
            return None
        squares = before / after + after / before - (distance / before) * (distance / after)
        return max(-1.0, min(1.0, squares / 2))


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """How one tensor differs: added, removed, renamed, shape, stride, dtype, ties or values."""

    key: str
    kinds: tuple[str, ...]
    before: TensorInfo | None
    after: TensorInfo | None
    values: ValueChange | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputChange:
    """How one output differs. The error is the L2 norm of the difference over that of the first."""

    # Its position or name in what the model returns.
    name: str
    shape_before: tuple[int, ...]
    # None if it is no longer returned.
    shape_after: tuple[int, ...] | None
    relative_error: float
    cosine: float | None
    # The share of rows whose largest value is in the same place.
    top_agreement: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerChange:
    """One call of a layer, with the estimated relative errors of what goes in and comes out."""

    name: str
    # `file.py:12`, where it is called.
    line: str
    input_error: float
    output_error: float
    # Whether it calls no other layer.
    is_innermost: bool


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class DiffReport(Displayed):
    """The result of `diff`. The findings of `files` are damage that kept it from comparing."""

    files: tuple[FileReport, FileReport]
    changes: tuple[Change, ...]
    unchanged: tuple[str, ...]
    equal: bool
    notes: tuple[str, ...] = ()
    # For two folders: each field of a config that differs, with both values.
    config_changes: tuple[str, ...] = ()
    # If the model was run. The layers are in the order in which they returned.
    outputs: tuple[OutputChange, ...] = ()
    layers: tuple[LayerChange, ...] = ()

    @property
    def exit_status(self) -> int:
        return 0 if self.equal else 1

    def _summary(self) -> tuple[str, Iterable[Row]]:
        title = " and ".join(file.path for file in self.files)
        rows: list[Row] = [("config", change) for change in self.config_changes]
        rows += [
            (f"output {output.name}", f"error {output.relative_error:.2g}")
            for output in self.outputs
        ]
        rows += [(change.key, ", ".join(change.kinds)) for change in self.changes]
        return f"{title} {'are equal' if self.equal else 'differ'}", rows
