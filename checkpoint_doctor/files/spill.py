"""Temporary files, for bytes that must be read in any order and may not fit in memory."""

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import IO

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.files.local import LocalFile


def spill(blocks: Iterable[bytes]) -> LocalFile:
    """Put a stream into a nameless temporary file, which goes when nothing refers to it."""
    return _spilled(lambda file: file.writelines(blocks))


def spill_in_any_order(fill: Callable[[Callable[[int, memoryview], None]], object]) -> LocalFile:
    """`fill` is given a function that puts bytes at an offset, from any thread."""
    lock = threading.Lock()

    def write(file: IO[bytes]) -> None:
        def put(offset: int, data: memoryview) -> None:
            with lock:
                file.seek(offset)
                file.write(data)

        fill(put)

    return _spilled(write)


def _spilled(write: Callable[[IO[bytes]], None]) -> LocalFile:
    import tempfile

    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        write(file)
        file.flush()
    except OSError as error:
        file.close()
        raise ReadError(
            f"A temporary copy in {tempfile.gettempdir()} failed: {error.strerror}. Free some "
            "space, or point TMPDIR to a larger disk."
        ) from error
    except BaseException:
        file.close()
        raise
    spilled = _Spilled(file, "a temporary copy")
    weakref.finalize(spilled, file.close)
    return spilled


class _Spilled(LocalFile):
    """Has no slots, so that it can be weakly referenced."""
