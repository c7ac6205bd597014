"""A file or folder, on this machine or behind a URL."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from checkpoint_doctor.core.source import ByteSource

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(path: str) -> bool:
    return _SCHEME.match(path) is not None


def is_web(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def is_sidecar(name: str) -> bool:
    """On other disks and in archives, macOS keeps the attributes of NAME in `._NAME`."""
    return name.startswith("._")


def escapes_folder(name: str) -> bool:
    """Tell whether a name from an index or an archive points outside its folder."""
    if ".." in name and ".." in re.split(r"[/\\]", name):
        return True
    # `w:0` is a usual name for a tensor, and names a drive only to Windows.
    names_a_drive = name[1:2] == ":" and (os.name == "nt" or name[2:3] in ("/", "\\"))
    return name[:1] in "/\\" or names_a_drive or "\0" in name


class Place(ABC):
    """Use as a context manager: leaving it closes all that was opened here and below."""

    # Safe to show: it holds no credentials.
    label: str
    # Enough to find the place again from another process.
    address: str

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", self.label.rstrip("/\\"))[-1]

    @abstractmethod
    def child(self, name: str) -> Self: ...

    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def exists(self) -> bool: ...

    def is_present(self) -> bool:
        """Unlike `exists`, be false of a link to nothing, as git-annex and DVC leave them."""
        return self.exists()

    @abstractmethod
    def is_folder(self) -> bool: ...

    def names(self) -> list[str]:
        """List a folder, sorted, without sidecars."""
        return sorted(name for name in self._entries() if not is_sidecar(name))

    @abstractmethod
    def _entries(self) -> Iterable[str]: ...

    @abstractmethod
    def open(self) -> ByteSource: ...

    def has_opened(self, path: str) -> bool:
        """Tell whether a local file, under any of its names, was read here or below."""
        return False

    def replaced_files(self) -> list[str]:
        """Name the files that were opened here, and whose paths lead to something else by now."""
        return []

    @abstractmethod
    def ensure_unchanged(self) -> None:
        """Raise if a file that was opened here has changed since."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
