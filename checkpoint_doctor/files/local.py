"""Files on this machine."""

import errno
import os
import stat
import threading
from typing import IO, Self

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.files.stamps import Stamp, stamp_of


class LocalFile(ByteSource):
    """Reads by position rather than through a map, since mapped pages count as our memory."""

    __slots__ = ("_lock", "_stamp", "descriptor", "file", "label", "size_bytes")

    def __init__(self, file: IO[bytes], label: str) -> None:
        self.file = file
        self.descriptor = file.fileno()
        self.label = label
        self._lock = threading.Lock()
        self._stamp = self._current_stamp()
        self.size_bytes = self._stamp.size_bytes

    def read_into(self, offset: int, buffer: memoryview) -> None:
        try:
            done = self._read_some(offset, buffer)
            while done < len(buffer):
                count = self._read_some(offset + done, buffer[done:])
                if count == 0:
                    raise self._changed()
                done += count
        except OSError as error:
            raise ReadError(f"{self.label}: cannot be read: {error.strerror}.") from error

    def ensure_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise self._changed()

    def is_at(self, path: str) -> bool:
        return os.path.exists(path) and stamp_of(os.stat(path)) == self._stamp

    def _read_some(self, offset: int, buffer: memoryview) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.descriptor, (buffer,), offset)
        with self._lock:
            os.lseek(self.descriptor, offset, os.SEEK_SET)
            data = os.read(self.descriptor, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _current_stamp(self) -> Stamp:
        return stamp_of(os.fstat(self.descriptor))

    def _changed(self) -> ReadError:
        return ReadError(
            f"{self.label} changed while it was being read. Wait until the program that writes it "
            "is done, then try again."
        )


class LocalPlace(Place):
    def __init__(self, path: str, opened: dict[str, LocalFile] | None = None) -> None:
        self.path = self.label = path
        self.address = os.path.abspath(path)
        self._opened = {} if opened is None else opened

    def child(self, name: str) -> Self:
        return type(self)(name if self.path == "." else os.path.join(self.path, name), self._opened)

    def parent(self) -> Self:
        return type(self)(os.path.dirname(self.path) or ".", self._opened)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def is_present(self) -> bool:
        return os.path.exists(self.path)

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def _entries(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except OSError as error:
            raise ReadError(f"{self.label}: cannot be listed: {error.strerror}.") from error

    def open(self) -> LocalFile:
        if self.address not in self._opened:
            try:
                self._opened[self.address] = LocalFile(_open_regular(self.path), self.label)
            except OSError as error:
                cause = "it is a broken link" if os.path.islink(self.path) else error.strerror
                raise ReadError(
                    f"{self.label}: cannot be opened: {cause}. Check the path and its permissions."
                ) from error
        return self._opened[self.address]

    def has_opened(self, path: str) -> bool:
        return os.path.exists(path) and any(os.path.samefile(path, file) for file in self._opened)

    def ensure_unchanged(self) -> None:
        for file in self._opened.values():
            file.ensure_unchanged()

    def replaced_files(self) -> list[str]:
        return [file.label for path, file in self._opened.items() if not file.is_at(path)]

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1].file.close()


def _open_regular(path: str) -> IO[bytes]:
    # Opening a pipe would wait for ever, and we need to seek.
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    try:
        return open(path, "rb", buffering=0)
    except OSError as error:
        if error.errno != errno.EMFILE or os.name != "posix":
            raise
    # A folder can hold more shards than the usual soft limit of open files.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * soft if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return open(path, "rb", buffering=0)
