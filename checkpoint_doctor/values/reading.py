"""Reads a checkpoint's values. Imported only when they are wanted, since it brings in NumPy."""

from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.index import Checkpoint, Tensor
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.probe import Probe
from checkpoint_doctor.values.scan import scan


def read_values(
    checkpoint: Checkpoint,
    engine: Engine,
    progress: Progress = silent,
    *,
    tensors: list[Tensor] | None = None,
    always_checksum: bool = False,
    label: str = "reading",
) -> Probe:
    """Read every byte; or, given `tensors`, only the bytes that those depend on."""
    storages = checkpoint.storages
    if tensors is not None and len(tensors) < len(checkpoint.tensors):
        wanted = {storage for tensor in tensors for storage in tensor.storages()}
        keys = {tensor.key for tensor in tensors}
        storages = [s for s in storages if s in wanted or not keys.isdisjoint(s.serves)]
    with collector_paused():
        result = scan(
            storages,
            checkpoint.tensors if tensors is None else tensors,
            engine,
            always_checksum=always_checksum,
            progress=progress,
            label=label,
        )
    return Probe(result, engine)
