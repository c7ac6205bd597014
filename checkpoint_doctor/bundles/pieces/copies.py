"""Tensors that several ranks each saved. Only one copy is gathered, so they must agree."""

import re
from collections.abc import Sequence
from dataclasses import replace

from checkpoint_doctor.core.defects import Defect, Fault, Remedy
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import View

# These differ in every healthy run. DDP and zero_to_fp32.py take the first rank's statistics too.
_STATISTICS = re.compile(r"(^|[./])(running_(mean|var)|num_batches_tracked)$")
_GENERATOR = re.compile("rng|random|generator", re.IGNORECASE)


def are_equal(views: Sequence[View]) -> bool:
    first, *others = views
    if any(not v.walkable or (v.shape, v.dtype) != (first.shape, first.dtype) for v in views):
        return False
    crcs = {
        v.storage.crc if v.storage and v.size_bytes == v.storage.size_bytes else None for v in views
    }
    if None not in crcs and len({view.stride for view in views}) == 1:
        return len(crcs) == 1
    from checkpoint_doctor.values.compare import compare
    from checkpoint_doctor.values.numpy_engine import NumpyEngine

    return not any(compare(first, other, NumpyEngine(1)).changed for other in others)


def differs_by_design(key: str, view: View) -> bool:
    is_generator = view.dtype.name == "uint8" and len(view.shape) == 1 and _GENERATOR.search(key)
    return bool(is_generator or _STATISTICS.search(key))


def differing(keys: Sequence[str], severity: Severity = Severity.ERROR) -> Defect:
    template = "The ranks' copies of {tensors} differ, and one whole cannot hold them all."
    hint = "Gather these in the program that saved them. `fix --salvage` writes the rest."
    defect = Defect(Fault.PIECE, template, hint, tuple(keys), Remedy.SALVAGE, severity)
    return replace(defect, measured={"tensors": list(keys)})
