"""A new file that several threads fill, each at its own offsets."""

import os
import threading
from contextlib import suppress
from typing import Self

from checkpoint_doctor.core.limits import MIB
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.local import LocalFile

_EARLY_SYNC_BYTES = 32 * MIB


class Sink:
    """Syncs in the background from the first blocks on, so the disk works while we do."""

    def __init__(self, path: str) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(path, flags, 0o666)
        self._lock = threading.Lock()
        self._unsynced_bytes = 0
        self._wanted = threading.Event()
        self._closing = False
        self._failure: OSError | None = None
        self._syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        self._syncer.start()

    def reserve(self, size_bytes: int) -> None:
        os.ftruncate(self._descriptor, size_bytes)

    def put(self, offset: int, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            if hasattr(os, "pwrite"):
                count = os.pwrite(self._descriptor, rest, offset)
            else:
                with self._lock:
                    os.lseek(self._descriptor, offset, os.SEEK_SET)
                    count = os.write(self._descriptor, rest)
            rest, offset = rest[count:], offset + count
        self._wrote(len(data))

    def copy_in_kernel(self, source: ByteSource, start: int, offset: int, count: int) -> bool:
        """Return False where the system cannot do this, so that the caller copies instead."""
        if not isinstance(source, LocalFile) or not hasattr(os, "copy_file_range"):
            return False
        done = 0
        with suppress(OSError):
            while done < count:
                step = os.copy_file_range(
                    source.descriptor, self._descriptor, count - done, start + done, offset + done
                )
                if step == 0:
                    break
                done += step
        self._wrote(done)
        return done == count

    def finish_in_background(self) -> None:
        self._closing = True
        self._wanted.set()

    def abandon(self) -> None:
        """Close the file if it is still open, without a last sync."""
        if self._descriptor >= 0:
            self.__exit__(True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Wait until every byte is on the disk."""
        try:
            self.finish_in_background()
            self._syncer.join()
            if failure is None:
                # A write error is reported to one sync only, which may have been the thread's.
                if self._failure is not None:
                    raise self._failure
                os.fsync(self._descriptor)
        finally:
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)

    def _wrote(self, size_bytes: int) -> None:
        self._unsynced_bytes += size_bytes
        if self._unsynced_bytes >= _EARLY_SYNC_BYTES:
            self._unsynced_bytes = 0
            self._wanted.set()

    def _keep_syncing(self) -> None:
        last = False
        while not last:
            self._wanted.wait()
            self._wanted.clear()
            last = self._closing
            try:
                os.fsync(self._descriptor)
            except OSError as error:
                self._failure = error
                return
