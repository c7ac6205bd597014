"""Answers the rules' questions about values."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from checkpoint_doctor.core.dtypes import DType, Kind
from checkpoint_doctor.core.index import Form, Storage, Tensor, View
from checkpoint_doctor.core.source import filled_bytes
from checkpoint_doctor.core.values import CastLoss, Scan, Summary
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import as_bytes
from checkpoint_doctor.values.cast_loss import cast_loss, holds_every_value
from checkpoint_doctor.values.compare import compare
from checkpoint_doctor.values.computed import stored_source
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.expression import leaves
from checkpoint_doctor.values.scan import summary_of


@dataclass
class Probe:
    scan: Scan
    engine: Engine
    _losses: dict[tuple[View, DType], CastLoss] = field(default_factory=dict)

    def summary(self, tensor: Tensor) -> Summary | None:
        """Values that a plan only moves are known from the scan; those that it computes are not."""
        view = stored_source(tensor.view)
        return summary_of(tensor if view is tensor.view else replace(tensor, view=view), self.scan)

    def equal(self, first: View, second: View) -> bool | None:
        first, second = stored_source(first), stored_source(second)
        if first == second:
            return True
        if not (self.can_read(first) and self.can_read(second)):
            return None
        return first.shape == second.shape and not compare(first, second, self.engine).changed

    def cast_loss(self, tensor: Tensor, dtype: DType) -> CastLoss | None:
        view = stored_source(tensor.view)
        if tensor.form is not Form.DENSE or not self.can_read(view):
            return None
        if not (view.dtype.is_number and dtype.is_number):
            return None
        if holds_every_value(dtype, tensor.view.dtype):
            return CastLoss()
        if (view, dtype) not in self._losses:
            self._losses[view, dtype] = cast_loss(view, dtype, self.engine)
        return self._losses[view, dtype]

    def axis_iterated(self, weight: View, u: View, v: View, axes: list[int]) -> int | None:
        from checkpoint_doctor.values.power_iteration import axis_iterated

        is_readable = all(self.can_read(stored_source(view)) for view in (weight, u, v))
        return axis_iterated(weight, u, v, axes) if is_readable else None

    def counts_up(self, view: View) -> bool:
        if view.dtype.kind is not Kind.INTEGER or not self.can_read(view):
            return False
        start = 0
        for block in gather.blocks(view, self.engine):
            if not np.array_equal(block, np.arange(start, start + len(block))):
                return False
            start += len(block)
        return True

    def filled_bytes(self, storage: Storage) -> int:
        return filled_bytes(storage.data) if storage.data else storage.size_bytes

    def has_zeros(self, view: View) -> bool:
        return not all(block.all() for block in gather.blocks(view, self.engine))

    def sha256(self, view: View) -> str | None:
        """Hash the little-endian values in row-major order, so that layout does not matter."""
        if not self.can_read(view):
            return None
        digest = hashlib.sha256()
        for block in gather.blocks(stored_source(view), self.engine):
            digest.update(as_bytes(block))
        return digest.hexdigest()

    def can_read(self, view: View) -> bool:
        sources = leaves(view)
        return all(v.walkable and v.storage not in self.scan.broken for v in (view, *sources))
