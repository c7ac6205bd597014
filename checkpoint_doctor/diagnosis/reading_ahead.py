"""Reads the values of many checkpoints while the first ones are being examined."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.values import Values
from checkpoint_doctor.diagnosis.discover import Discovered

_SMALL_BYTES = 8 << 20
ValuesOf = Callable[[Discovered, Checkpoint], Values | None]


def start_reading(
    targets: list[Discovered], scheduler: str | None, jobs: int | None, stack: ExitStack
) -> ValuesOf:
    from checkpoint_doctor.diagnosis import spread
    from checkpoint_doctor.values.devices import engine_for
    from checkpoint_doctor.values.probe import Probe
    from checkpoint_doctor.values.reading import read_values

    engine = engine_for(jobs=jobs)
    executor = stack.enter_context(spread.executor_for(scheduler, engine.jobs))
    threads_each = max(1, engine.jobs // max(1, sum(len(target.parts) for target in targets)))
    futures = {
        target: [executor.submit(spread.scan_part, part, threads_each) for part in target.parts]
        for target in targets
        if target.error is None and (scheduler is not None or not _is_small(target))
    }

    def values_of(target: Discovered, checkpoint: Checkpoint) -> Values:
        if checkpoint.bundle and checkpoint.bundle.is_read_for_model:
            for future in futures.pop(target, ()):
                future.cancel()
        if target not in futures:
            return read_values(checkpoint, engine)
        try:
            parts = [future.result() for future in futures.pop(target)]
        except Exception as error:
            if isinstance(error, DoctorError) or scheduler is None:
                raise
            raise DoctorError(
                f"The cluster could not read {target.label}: {type(error).__name__}. Each worker "
                "needs this version of ckpt-doctor, and the same paths."
            ) from error
        return Probe(spread.combined(checkpoint, parts), engine)

    return values_of


def _is_small(target: Discovered) -> bool:
    """A thread would index the file a second time, which costs more than reading a small one."""
    try:
        return os.path.isfile(target.path) and os.path.getsize(target.path) < _SMALL_BYTES
    except OSError:
        return False
