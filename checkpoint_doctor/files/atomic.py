"""Output that appears whole or not at all, and never through a link."""

import ctypes
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from checkpoint_doctor.core.errors import DoctorError

TEMPORARY_SUFFIX = ".ckpt-doctor-tmp"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def staging_path(target: str) -> Iterator[str]:
    """Yield an unused path beside the target, and remove whatever is left there afterwards."""
    folder, name = os.path.split(os.path.abspath(target))
    path = os.path.join(folder, f".{name[:40]}.{os.urandom(4).hex()}{TEMPORARY_SUFFIX}")
    try:
        yield path
    finally:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            with suppress(OSError):
                os.unlink(path)


def sync_folder(path: str) -> None:
    """Make a rename last. Windows and some network disks cannot, and need not."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy_permissions(source: str, target: str) -> None:
    status = os.stat(source)
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, status.st_uid, status.st_gid)
    os.chmod(target, stat.S_IMODE(status.st_mode))


def link_or_copy(source: str, target: str) -> None:
    """Give a file, or a link itself, a second name."""
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
        return
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        durable_copy(source, target)


def durable_copy(source: str, target: str) -> None:
    with open(source, "rb") as old, open(target, "xb") as new:
        shutil.copyfileobj(old, new, 1 << 20)
        new.flush()
        os.fsync(new.fileno())
    shutil.copymode(source, target)


def fill_folder(
    source: str, target: str, skip: Callable[[str], bool], carry: Callable[[str, str], None]
) -> None:
    """Carry over what `source` has and `target` lacks. `skip` is asked about top-level names."""
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(target, name)
        if skip(name) or name.endswith(TEMPORARY_SUFFIX):
            continue
        if os.path.isdir(old) and not os.path.islink(old):
            os.makedirs(new, exist_ok=True)
            fill_folder(old, new, lambda _: False, carry)
        elif not os.path.lexists(new):
            (carry if os.path.isfile(old) else link_or_copy)(old, new)
    sync_folder(target)


def publish(staged: str, target: str, *, replace: bool) -> None:
    """Give the staged file or folder its name. Anything replaced ends up at the staged path."""
    if not os.path.lexists(target):
        _claim(staged, target)
    elif not replace:
        raise DoctorError(
            f"{target} appeared while the output was written. Use --force to replace it."
        )
    elif os.path.isdir(staged):
        _exchange(staged, target)
    else:
        os.replace(staged, target)
    sync_folder(os.path.dirname(os.path.abspath(target)))


def _claim(staged: str, target: str) -> None:
    try:
        # Unlike a rename, a link refuses to replace what has just appeared.
        os.link(staged, target)
    except FileExistsError:
        raise
    except OSError:
        os.rename(staged, target)


def _exchange(first: str, second: str) -> None:
    if sys.platform == "linux":
        swap = getattr(ctypes.CDLL(None), "renameat2", None)
        paths = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second))
        if swap is not None and swap(*paths, _RENAME_EXCHANGE) == 0:
            return
    # A kill between these renames leaves the old folder whole, under a name that says so.
    aside = f"{second}.{os.urandom(4).hex()}.old"
    os.rename(second, aside)
    try:
        os.rename(first, second)
    except BaseException:
        os.rename(aside, second)
        raise
    os.rename(aside, first)
