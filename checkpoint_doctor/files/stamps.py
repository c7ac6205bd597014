"""Notices what another program has done to a file or a folder since we last looked."""

import os
import stat
from contextlib import suppress
from typing import NamedTuple

TEMPORARY_SUFFIX = ".ckpt-doctor-tmp"


class Stamp(NamedTuple):
    """Changes when a file is written or replaced, but not when it is linked or moved."""

    identity: tuple[int, int]
    size_bytes: int
    written_ns: int


# By path within a folder. The folder itself, or a single file, is "".
Survey = dict[str, Stamp]


def stamp_of(status: os.stat_result) -> Stamp:
    identity = status.st_dev, status.st_ino
    if stat.S_ISDIR(status.st_mode):
        return Stamp(identity, 0, 0)
    return Stamp(identity, status.st_size, status.st_mtime_ns)


def survey(path: str) -> Survey:
    """Stamp all that is at and below a path, without following links."""
    found, pending = Survey(), [""]
    while pending:
        name = pending.pop()
        whole = os.path.join(path, name) if name else path
        with suppress(FileNotFoundError):
            status = os.lstat(whole)
            found[name] = stamp_of(status)
            if stat.S_ISDIR(status.st_mode):
                entries = [n for n in os.listdir(whole) if not n.endswith(TEMPORARY_SUFFIX)]
                pending += [os.path.join(name, entry) for entry in entries]
    return found


def changes(before: Survey, now: Survey, kept: Survey) -> list[str]:
    """Name what differs. A file that is also in `kept`, such as a growing log, loses nothing."""

    def is_kept(name: str) -> bool:
        return name in now and name in kept and now[name].identity == kept[name].identity

    return sorted(n for n in {*before, *now} if before.get(n) != now.get(n) and not is_kept(n))
