"""A view of the disk in which changes land in a scratch folder, and can be read back from there."""

from __future__ import annotations

import errno
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager


class Overlay:
    """Its methods take paths from `resolve`, and must be called within `unguarded`."""

    def __init__(self, root: str, free_folders: list[str], except_in: Iterable[str] = ()) -> None:
        self._root = root
        self._free = tuple(os.path.join(folder, "") for folder in free_folders)
        self._except_in = tuple(os.path.join(folder, "") for folder in except_in)
        # Paths that were renamed or removed: where their content really is, or None.
        self._moved: dict[str, str | None] = {}
        self._thread = threading.local()
        # The paths and commands that were kept from the disk, in order.
        self.diverted: dict[str, None] = {}

    @property
    def is_guarding(self) -> bool:
        return not getattr(self._thread, "inside", False)

    def unguarded(self) -> AbstractContextManager[None]:
        """Let this thread's calls reach the real disk."""
        return self.guarding(False)

    @contextmanager
    def guarding(self, guards: bool) -> Iterator[None]:
        before, self._thread.inside = not self.is_guarding, not guards
        try:
            yield
        finally:
            self._thread.inside = before

    def resolve(self, path: str, follow: bool = True) -> str:
        folder, name = os.path.split(path.rstrip(os.sep) or path)
        whole = follow or name in ("", ".", "..")
        real = os.path.realpath(path) if whole else os.path.join(os.path.realpath(folder), name)
        if not real.startswith(self._root + os.sep):
            return real
        # A path in the scratch folder, as `scandir` gives, stands for the one that it shadows.
        inner = real[len(self._root) :]
        return f"{inner[1]}:{inner[2:]}" if os.name == "nt" else inner

    def is_free(self, path: str) -> bool:
        """Tell whether a path may really be changed: it is in a cache, or is a device or a pipe."""
        as_folder = os.path.join(path, "")
        if as_folder.startswith(self._free) and not as_folder.startswith(self._except_in):
            return True
        return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)

    def shadow(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.join(self._root, drive.strip(":\\"), rest.lstrip(os.sep))

    def original(self, path: str) -> str | None:
        """Return what the real disk holds under this name, after the renames and removals."""
        above = path
        while above not in self._moved and above != os.path.dirname(above):
            above = os.path.dirname(above)
        source = self._moved.get(above, above)
        if source is None or not os.path.lexists(source + path[len(above) :]):
            return None
        return source + path[len(above) :]

    def for_reading(self, path: str) -> str:
        if self.is_free(path):
            return path
        shadow = self.shadow(path)
        return shadow if os.path.isfile(shadow) else self.original(path) or shadow

    def for_writing(self, path: str, keep: bool) -> str:
        """Return the file to write instead. With `keep`, it starts with the present content."""
        if self.is_free(path):
            return path
        shadow, present = self.shadow(path), self.for_reading(path)
        if os.path.isdir(present):
            raise _error(errno.EISDIR, path)
        self._prepare(path)
        if keep and present != shadow and os.path.exists(present):
            shutil.copyfile(present, shadow)
        return shadow

    def layers(self, path: str) -> dict[str, str]:
        """List a folder: each name, with the folder that really holds it."""
        folders = filter(None, (self.original(path), self.shadow(path)))
        names = {
            name: folder for folder in filter(os.path.isdir, folders) for name in os.listdir(folder)
        }
        for moved in self._moved:
            if os.path.dirname(moved) == path:
                names.setdefault(os.path.basename(moved), path)
        return {name: at for name, at in names.items() if self.exists(os.path.join(path, name))}

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.for_reading(path))

    def make_folder(self, path: str) -> None:
        if self.exists(path):
            raise _error(errno.EEXIST, path)
        self._prepare(path)
        os.mkdir(self.shadow(path))

    def remove(self, path: str) -> None:
        if not self.exists(path):
            raise _error(errno.ENOENT, path)
        self._prepare(path)
        self._forget(path)

    def copy(self, source: str, target: str) -> None:
        """Make `target` show what `source` does. What is on the real disk is not copied."""
        if not self.exists(source):
            raise _error(errno.ENOENT, source)
        if self.is_free(target):
            _copy(self.for_reading(source), target)
            return
        self._prepare(target)
        self._forget(target)
        written = source if self.is_free(source) else self.shadow(source)
        if os.path.lexists(written):
            _copy(written, self.shadow(target))
        if not self.is_free(source):
            self._moved[target] = self.original(source)
            for inner in self._moved_within(source):
                self._moved[target + inner[len(source) :]] = self._moved[inner]

    def rename(self, source: str, target: str) -> None:
        if source != target:
            self.copy(source, target)
            if self.is_free(source):
                _delete(source)
            else:
                self.remove(source)

    def _prepare(self, path: str) -> None:
        if not os.path.isdir(self.for_reading(os.path.dirname(path))):
            raise _error(errno.ENOENT, path)
        os.makedirs(os.path.dirname(self.shadow(path)), exist_ok=True)
        self.diverted[path] = None

    def _forget(self, path: str) -> None:
        _delete(self.shadow(path))
        for inner in self._moved_within(path):
            del self._moved[inner]
        self._moved[path] = None

    def _moved_within(self, folder: str) -> list[str]:
        return [path for path in self._moved if path.startswith(folder + os.sep)]


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _copy(source: str, target: str) -> None:
    (shutil.copytree if os.path.isdir(source) else shutil.copyfile)(source, target)


def _delete(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)
