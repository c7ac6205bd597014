"""Checks that chunks cover their tensor exactly once."""

from bisect import bisect_left
from itertools import product
from math import prod

from checkpoint_doctor.core import limits
from checkpoint_doctor.core.defects import Defect, Fault
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.values.boxes import Box


def tiling_problem(key: str, shape: Dims, boxes: list[Box]) -> Defect | None:
    """Cut the tensor along every chunk edge; each cell must then lie in exactly one chunk."""

    def problem(template: str, **measured: object) -> Defect:
        return Defect(Fault.SHARD_INDEX, template, measured={"key": key, **measured})

    if any(len(dims) != len(shape) for box in boxes for dims in box):
        return problem("A chunk of {key} has another number of dimensions.")
    edges = [
        sorted({0, size, *(c[axis] + n for c, s in boxes for n in (0, s[axis]))})
        for axis, size in enumerate(shape)
    ]
    if any(cuts[-1] > size for cuts, size in zip(edges, shape, strict=True)):
        return problem("A chunk of {key} reaches outside it.")
    if prod(len(cuts) - 1 for cuts in edges) > limits.TENSORS:
        return problem("The chunks of {key} do not form a grid.")
    covered: set[Dims] = set()
    for corner, size in boxes:
        spans = (
            cuts[bisect_left(cuts, start) : bisect_left(cuts, start + length)]
            for cuts, start, length in zip(edges, corner, size, strict=True)
        )
        for cell in product(*spans):
            if cell in covered:
                return problem("The chunks of {key} overlap at {overlap}.", overlap=cell)
            covered.add(cell)
    gap = next((c for c in product(*(cuts[:-1] for cuts in edges)) if c not in covered), None)
    return None if gap is None else problem("The chunks of {key} leave a gap at {gap}.", gap=gap)
