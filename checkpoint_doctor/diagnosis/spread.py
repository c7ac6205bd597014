"""Reads the values of many files through an executor: local threads, or a Dask cluster.

Only the reading of bytes is spread. Indexes, models and rules stay in the calling process, so the
report is the same wherever the bytes were read.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from checkpoint_doctor.bundles.opening import read_checkpoint
from checkpoint_doctor.core.errors import DoctorError, ReadError
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.values import Scan, Summary
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.locate import locate
from checkpoint_doctor.values.devices import engine_for
from checkpoint_doctor.values.reading import read_values
from checkpoint_doctor.values.scan import value_views

CONNECT_SECONDS = 15


class PartScan(NamedTuple):
    """A scan by position in the index, which means the same in another process."""

    size_bytes: int
    crcs: list[int | None]
    broken: dict[int, str]
    summaries: list[Summary | None]


def _views(checkpoint: Checkpoint) -> list[View]:
    return [view for tensor in checkpoint.tensors for view in value_views(tensor)]


def scan_part(address: str, jobs: int | None) -> PartScan:
    with locate(address) as place:
        checkpoint = read_checkpoint(place)
        scan = read_values(checkpoint, engine_for(jobs=jobs)).scan
        place.ensure_unchanged()
    return PartScan(
        checkpoint.size_bytes,
        [scan.crcs.get(storage) for storage in checkpoint.storages],
        {
            i: scan.broken[storage]
            for i, storage in enumerate(checkpoint.storages)
            if storage in scan.broken
        },
        [scan.summaries.get(view) for view in _views(checkpoint)],
    )


def combined(checkpoint: Checkpoint, parts: list[PartScan]) -> Scan:
    files = list(checkpoint.folder.shards.values()) if checkpoint.folder else [checkpoint]
    scan = Scan()
    outlines = [(f.size_bytes, len(f.storages), len(_views(f))) for f in files]
    if files and outlines != [(p.size_bytes, len(p.crcs), len(p.summaries)) for p in parts]:
        raise ReadError(
            f"{checkpoint.path} changed while it was being read, or a worker sees another file "
            "there."
        )
    for file, part in zip(files, parts, strict=False):
        scan.crcs |= {
            s: crc for s, crc in zip(file.storages, part.crcs, strict=True) if crc is not None
        }
        scan.broken |= {file.storages[position]: reason for position, reason in part.broken.items()}
        scan.summaries |= {
            v: s for v, s in zip(_views(file), part.summaries, strict=True) if s is not None
        }
    return scan


@contextmanager
def executor_for(scheduler: str | None, threads: int) -> Iterator[Executor]:
    if scheduler is None:
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise DoctorError(
            "--scheduler needs Dask. Install ckpt-doctor with its `dask` extra."
        ) from error
    label = label_for(scheduler)
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DoctorError(f"No Dask scheduler answers at {label}. Check the address.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise DoctorError(
                f"The Dask scheduler at {label} has no workers. Start some."
            ) from error
        # Not pure: the same path may hold other bytes next time.
        yield client.get_executor(pure=False)
