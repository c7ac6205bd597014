"""Sends Python's own file functions through the overlay.

Each function here takes the overlay, the function that it replaces, and that one's arguments.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from typing import Any

from .overlay import Overlay

Real = Callable[..., Any]
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def locate(overlay: Overlay, path: Any, dir_fd: Any = None, follow: bool = True) -> str | None:
    """Return None for what is not a path, such as a descriptor or an open file."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
        return None
    text = os.fsdecode(path)
    if dir_fd is not None and dir_fd >= 0:
        text = os.path.join(f"/proc/self/fd/{dir_fd}", text)
    return overlay.resolve(text, follow)


def redirected(overlay: Overlay, path: Any, mode: str, dir_fd: Any = None) -> Any:
    """Return the path to use for one that is about to be opened in a mode such as "r" or "a+"."""
    writes = bool(set(mode) & set("wax+"))
    place = locate(overlay, path, dir_fd) if writes or overlay.diverted else None
    if place is None:
        return path
    actual = overlay.for_writing(place, "w" not in mode) if writes else overlay.for_reading(place)
    return path if actual == place else actual


def _open(overlay: Overlay, real: Real, file: Any, mode: str = "r", *rest: Any, **more: Any) -> Any:
    if more.get("opener") is not None:
        # An opener picks its own path, as tempfile's does, and is diverted when it calls os.open.
        with overlay.guarding(True):
            return real(file, mode, *rest, **more)
    return real(redirected(overlay, file, mode), mode, *rest, **more)


def _os_open(overlay: Overlay, real: Real, path: Any, flags: int, *rest: Any, **more: Any) -> Any:
    replaces = flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL
    mode = "w" if replaces else "a" if flags & _WRITING_FLAGS else "r"
    return real(redirected(overlay, path, mode, more.get("dir_fd")), flags, *rest, **more)


def _look(overlay: Overlay, real: Real, path: Any, *rest: Any, **more: Any) -> Any:
    place = locate(overlay, path, more.get("dir_fd"), follow=False) if overlay.diverted else None
    actual = place and overlay.for_reading(place)
    return real(path if actual == place else actual, *rest, **more)


def _truncate(overlay: Overlay, real: Real, path: Any, length: int) -> None:
    real(redirected(overlay, path, "a"), length)


def _guarded(overlay: Overlay, path: Any, dir_fd: Any = None) -> str | None:
    place = locate(overlay, path, dir_fd, follow=False)
    return None if place is None or overlay.is_free(place) else place


def _set_attributes(overlay: Overlay, real: Real, path: Any, *rest: Any, **more: Any) -> None:
    place = locate(overlay, path, more.get("dir_fd"))
    if place is None or overlay.is_free(place):
        real(path, *rest, **more)
    elif overlay.for_reading(place) == overlay.shadow(place):
        real(overlay.shadow(place), *rest, **more)


def _mkdir(overlay: Overlay, real: Real, path: Any, *rest: Any, **more: Any) -> None:
    place = _guarded(overlay, path, more.get("dir_fd"))
    if place is None:
        real(path, *rest, **more)
    else:
        overlay.make_folder(place)


def _remove(overlay: Overlay, real: Real, path: Any, *rest: Any, **more: Any) -> None:
    place = _guarded(overlay, path, more.get("dir_fd"))
    if place is None:
        real(path, *rest, **more)
    elif overlay.layers(place) and not os.path.islink(place):
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
    else:
        overlay.remove(place)


def _rmtree(
    overlay: Overlay, real: Real, path: Any, ignore_errors: bool = False, *rest: Any, **more: Any
) -> None:
    place = _guarded(overlay, path, more.get("dir_fd"))
    if place is None:
        real(path, ignore_errors, *rest, **more)
    elif overlay.exists(place) or not ignore_errors:
        overlay.remove(place)


def _ends(overlay: Overlay, source: Any, target: Any, more: dict[str, Any]) -> list[str]:
    pairs = ((source, "src_dir_fd"), (target, "dst_dir_fd"))
    return [locate(overlay, path, more.get(name), follow=False) or "" for path, name in pairs]


def _rename(overlay: Overlay, real: Real, src: Any, dst: Any, **more: Any) -> None:
    ends = _ends(overlay, src, dst, more)
    if all(map(overlay.is_free, ends)):
        real(src, dst, **more)
    else:
        overlay.rename(*ends)


def _link(overlay: Overlay, real: Real, src: Any, dst: Any, **more: Any) -> None:
    ends = _ends(overlay, src, dst, more)
    if all(map(overlay.is_free, ends)):
        real(src, dst, **more)
    else:
        overlay.copy(*ends)


def _symlink(overlay: Overlay, real: Real, src: Any, dst: Any, *rest: Any, **more: Any) -> None:
    place = _guarded(overlay, dst, more.get("dir_fd"))
    if place is None:
        real(src, dst, *rest, **more)
        return
    source = overlay.resolve(os.path.join(os.path.dirname(place), os.fsdecode(src)))
    if overlay.exists(source):
        overlay.copy(source, place)


def _changed_folder(overlay: Overlay, path: Any) -> str | None:
    place = locate(overlay, path) if overlay.diverted else None
    if place is None or overlay.is_free(place):
        return None
    untouched = overlay.original(place) == place and not os.path.isdir(overlay.shadow(place))
    return None if untouched else place


def _listdir(overlay: Overlay, real: Real, path: Any = ".") -> Any:
    place = _changed_folder(overlay, path)
    if place is None:
        return real(path)
    real(overlay.for_reading(place))
    return list(overlay.layers(place))


class _Entries:
    """What `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __exit__ = close


def _scandir(overlay: Overlay, real: Real, path: Any = ".") -> Any:
    place = _changed_folder(overlay, path)
    if place is None:
        return real(path)
    real(overlay.for_reading(place)).close()
    layers = overlay.layers(place)
    return _Entries(
        [
            entry
            for folder in dict.fromkeys(layers.values())
            for entry in real(path if folder == place else folder)
            if layers.get(entry.name) == folder
        ]
    )


READERS = (_look, _listdir, _scandir)
REPLACEMENTS: dict[str, dict[str, Callable[..., Any]]] = {
    "builtins": {"open": _open},
    "shutil": {"rmtree": _rmtree},
    "os": {
        "open": _os_open,
        "truncate": _truncate,
        "mkdir": _mkdir,
        "link": _link,
        "symlink": _symlink,
        "listdir": _listdir,
        "scandir": _scandir,
        **dict.fromkeys(("stat", "lstat", "access", "chdir", "listxattr"), _look),
        **dict.fromkeys(("chmod", "chown", "utime", "setxattr"), _set_attributes),
        **dict.fromkeys(("remove", "unlink", "rmdir"), _remove),
        **dict.fromkeys(("rename", "replace"), _rename),
    },
}
