"""Something that happened in the program, which waits until the doctor has replied."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, TypeVar

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.source import ByteSource
from checkpoint_doctor.probe.hooks.events import Line, Located, WatchedCall
from checkpoint_doctor.project.nearby import shown

Ask = Callable[..., Any]
_Data_co = TypeVar("_Data_co", covariant=True)
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def location(line: Line) -> Location:
    return Location(shown(line[0]), line[1])


def is_installed(path: str) -> bool:
    parts = path.split(os.sep)
    in_python = any(a == "lib" and b.startswith("python3") for a, b in pairwise(parts))
    return in_python or any(part in _PACKAGE_FOLDERS for part in parts)


def _is_torchs(path: str) -> bool:
    return any(f"{folder}{os.sep}torch{os.sep}" in path for folder in _PACKAGE_FOLDERS)


def site_of(stack: Iterable[Line]) -> Location:
    """Return the user's own line; or, if all is installed code, the first outside of torch."""
    lines = list(map(location, stack)) or [Location("<unknown>", 0)]
    outside = [line for line in lines if not _is_torchs(line.path)] or lines
    users = [line for line in outside if not is_installed(line.path)] or outside
    # A library may lie anywhere on the path. What is under the working folder is surely theirs.
    return next((line for line in users if not os.path.isabs(line.path)), users[0])


@dataclass(frozen=True, slots=True)
class Event(Generic[_Data_co]):
    process: int
    # The program's working folder.
    folder: str
    data: _Data_co
    # Puts a question to the program, by its name and arguments.
    ask: Ask

    @property
    def site(self: "Event[Located]") -> Location:
        return site_of(self.data["stack"])

    @property
    def lines(self: "Event[Located]") -> tuple[Location, ...]:
        return tuple(map(location, self.data["stack"]))

    @property
    def path(self: "Event[Located]") -> str | None:
        return shown(self.data["path"]) if self.data["path"] else None

    @property
    def failed(self: "Event[WatchedCall]") -> bool:
        return self.data["text"] is not None

    @property
    def error(self: "Event[WatchedCall]") -> str:
        return self.data["text"] or ""

    def resolved(self, place: str) -> str:
        """Return `file.py:12`, which is relative to the program's folder, as seen from ours."""
        path, colon, line = place.rpartition(":")
        whole = os.path.join(self.folder, path)
        return f"{shown(whole)}{colon}{line}" if os.path.isfile(whole) else place


class ProgramBytes(ByteSource):
    """Bytes in the program's memory."""

    __slots__ = ("_ask", "_number", "size_bytes")

    def __init__(self, ask: Ask, number: int, size_bytes: int) -> None:
        self._ask, self._number, self.size_bytes = ask, number, size_bytes

    def read_into(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = self._ask("read", self._number, offset, len(buffer))

    @property
    def block_bytes(self) -> int:
        return 1 << 22
