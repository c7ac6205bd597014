"""Output that appears whole or not at all, and never through a link."""

import ctypes
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.files.stamps import TEMPORARY_SUFFIX, Survey, changes, survey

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
            remove_folder(path)
        else:
            with suppress(OSError):
                os.unlink(path)


def remove_folder(path: str) -> None:
    # Nothing can be removed from a read-only folder.
    for folder, _, _ in os.walk(path):
        with suppress(OSError):
            os.chmod(folder, stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)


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


def copy_folder_permissions(source: str, target: str) -> None:
    """Give each folder at and below `target` the mode and owner of its namesake in `source`."""
    for new, _, _ in os.walk(target, topdown=False):
        old = os.path.normpath(os.path.join(source, os.path.relpath(new, target)))
        if os.path.isdir(old):
            copy_permissions(old, new)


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
    """Carry over what `source` has and `target` lacks. `skip` is given each file's path."""
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(target, name)
        if name.endswith(TEMPORARY_SUFFIX) or (skip(name) and not os.path.isdir(old)):
            continue
        if os.path.isdir(old) and not os.path.islink(old):
            os.makedirs(new, exist_ok=True)
            fill_folder(old, new, partial(_skips_inside, skip, name), carry)
        elif not os.path.lexists(new):
            (carry if os.path.isfile(old) else link_or_copy)(old, new)
    sync_folder(target)


def _skips_inside(skip: Callable[[str], bool], folder: str, name: str) -> bool:
    return skip(f"{folder}/{name}")


def publish(staged: str, target: str, *, replace: bool, expected: Survey | None = None) -> None:
    """Give the staged file or folder its name. With `expected`, replace only what that saw."""
    if not replace and os.path.lexists(target):
        raise DoctorError(
            f"{target} appeared while the output was written. Use --force to replace it."
        )
    if expected is not None:
        _replace_expected(staged, target, expected)
    elif os.path.lexists(target):
        os.replace(staged, target)
    else:
        _claim(staged, target)
    sync_folder(os.path.dirname(os.path.abspath(target)))


def _replace_expected(staged: str, target: str, expected: Survey) -> None:
    ours = survey(staged)

    def refuse_changes(path: str) -> None:
        if changed := changes(expected, survey(path), ours):
            raise changed_meanwhile(os.path.join(target, changed[0]) if changed[0] else target)

    refuse_changes(target)
    if not expected:
        _claim(staged, target)
        return
    # A save can still arrive before the rename. A swap keeps what it replaces, to be looked at.
    try:
        if not _swap_at_once(staged, target):
            if not os.path.isdir(staged):
                os.replace(staged, target)
                return
            _swap_in_steps(staged, target)
        refuse_changes(staged)
    except BaseException:
        if os.path.lexists(staged) and survey(staged)[""].identity != ours[""].identity:
            _put_back(staged, target, ours, expected)
        raise


def changed_meanwhile(path: str) -> DoctorError:
    return DoctorError(
        f"{path} was changed by another program while the output was written, so nothing was "
        "replaced. Wait until that program is done, or name another --out."
    )


def _put_back(staged: str, target: str, ours: Survey, expected: Survey) -> None:
    """Undo a swap. What arrived in the instant between the two swaps is newer still, and wins."""
    if not _swap_at_once(staged, target):
        _swap_in_steps(staged, target)
    now = survey(staged)
    linked = {n: s for n, s in expected.items() if n in ours and ours[n].identity == s.identity}
    for name in changes(ours, now, linked):
        old, new = (os.path.join(top, name) if name else top for top in (staged, target))
        if name in now and not os.path.isdir(old):
            os.makedirs(os.path.dirname(new) or ".", exist_ok=True)
            os.replace(old, new)


def _claim(staged: str, target: str) -> None:
    if os.path.islink(staged):
        # Some systems would link the file that it points to.
        os.symlink(os.readlink(staged), target)
        return
    try:
        # Unlike a rename, a link refuses to replace what has just appeared.
        os.link(staged, target)
    except FileExistsError:
        raise
    except OSError:
        os.rename(staged, target)


def _swap_at_once(first: str, second: str) -> bool:
    """Return False where the system or the disk cannot."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second))
    return swap is not None and swap(*paths, _RENAME_EXCHANGE) == 0


def _swap_in_steps(first: str, second: str) -> None:
    # A kill between these renames leaves the old folder whole, under a name that says so.
    aside = f"{second}.{os.urandom(4).hex()}.old"
    os.rename(second, aside)
    try:
        os.rename(first, second)
    except BaseException:
        os.rename(aside, second)
        raise
    os.rename(aside, first)
