"""Where trials run: a disk that forgets every write, with no network and no surviving process.

It guards against a program's ordinary effects. It is not built to hold a program that attacks it.
"""

import os
import shutil
import signal
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

# The folder in which files wait that a trial is to find in the working folder.
STAGING = "staged"


class Sandbox(Protocol):
    # The working folder, as programs see it.
    folder: str

    @contextmanager
    def fresh_disk(self, *, lasting: bool = False, kept: bool = False) -> Iterator[None]:
        """Within the block, the working folder is as the person has it, and may be changed.

        With `lasting`, what is written to the staging folder stays. With `kept`, the disk is as it
        was at `keep_disk`.
        """
        yield

    def keep_disk(self) -> None: ...

    def written(self) -> Iterator[str]:
        """Yield at least the files that have been written to the present disk."""

    def processes(self, spared: Collection[int]) -> list[int]: ...


def remove_tree(folder: str) -> None:
    """An overlay leaves a folder without permissions, and a program may too."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _copy_tree(source: str, target: str) -> None:
    """Copy a folder that programs are at work in. It may be an overlay's upper one."""

    def copy(old: str, new: str) -> None:
        with suppress(FileNotFoundError):
            # An overlay marks a deleted file with a device.
            if stat.S_ISCHR(mode := os.lstat(old).st_mode):
                os.mknod(new, mode)
            elif stat.S_ISREG(mode):
                shutil.copy2(old, new)

    remove_tree(target)
    shutil.copytree(source, target, symlinks=True, copy_function=copy)


def _files_in(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names)


class Namespaces:
    """The whole disk is read-only, and what the person may write is overlaid for each trial."""

    def __init__(self, folder: str, scratch: str, named: Iterable[str], *, network: bool) -> None:
        """This forks, and returns only in the first process of the new namespaces."""
        from checkpoint_doctor.trials import kernel

        self.folder, self._staging = folder, os.path.join(scratch, STAGING)
        kinds = kernel.NEW_MOUNTS | kernel.NEW_IPC | kernel.NEW_PROCESSES
        _unshare(kinds if network else kinds | kernel.NEW_NETWORK)
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        # When this process ends, the kernel kills all others in the sandbox.
        kernel.die_with_parent()
        kernel.mount("none", "/", None, kernel.RECURSIVE | kernel.PRIVATE)
        kernel.mount(scratch, scratch, None, kernel.BIND)
        # An overlay will hide the path.
        self._scratch = f"/proc/self/fd/{os.open(scratch, os.O_PATH)}"
        homes = (os.path.expanduser("~"), tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")
        self._roots = _writable_trees([folder, *homes, *named], scratch)
        kernel.set_read_only("/", True)
        kernel.set_read_only(scratch, False)
        kernel.mount("proc", "/proc", "proc", kernel.AS_PROC)
        if not network:
            kernel.start_loopback()
            # Daemons listen at sockets there, and would act outside of the sandbox.
            if os.path.isdir("/run") and not any(_is_within(r, "/run") for r in self._roots):
                kernel.mount("tmpfs", "/run", "tmpfs")
        kernel.forbid_programs_to_mount()
        with self.fresh_disk():
            pass

    @contextmanager
    def fresh_disk(self, *, lasting: bool = False, kept: bool = False) -> Iterator[None]:
        from checkpoint_doctor.trials import kernel

        written = os.path.join(self._scratch, "written")
        with ExitStack() as stack:
            stack.callback(os.chdir, self.folder)
            stack.callback(remove_tree, written)
            for number, root in enumerate(self._roots):
                upper, work = self._upper(number), os.path.join(written, f"w{number}")
                os.makedirs(upper)
                os.makedirs(work)
                if kept:
                    _copy_tree(os.path.join(self._scratch, f"kept{number}"), upper)
                shutil.copymode(root, upper)
                # By a descriptor, since a path may have a comma or a colon.
                lower = os.open(root, os.O_PATH)
                stack.callback(os.close, lower)
                options = f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work}"
                try:
                    kernel.mount("overlay", root, "overlay", 0, f"{options},userxattr")
                except OSError:
                    # Any other tree stays read-only.
                    if _is_within(self.folder, root):
                        raise
                else:
                    stack.callback(kernel.unmount, root)
            if lasting:
                kernel.mount(os.path.join(self._scratch, STAGING), self._staging, None, kernel.BIND)
                stack.callback(kernel.unmount, self._staging)
            os.chdir(self.folder)
            yield

    def _upper(self, number: int) -> str:
        return os.path.join(self._scratch, "written", f"u{number}")

    def keep_disk(self) -> None:
        for number in range(len(self._roots)):
            _copy_tree(self._upper(number), os.path.join(self._scratch, f"kept{number}"))

    def written(self) -> Iterator[str]:
        for number, root in enumerate(self._roots):
            yield from (os.path.join(root, path) for path in _files_in(self._upper(number)))

    def processes(self, spared: Collection[int]) -> list[int]:
        every = (int(name) for name in os.listdir("/proc") if name.isdecimal())
        return [number for number in every if number != os.getpid() and number not in spared]


def _unshare(kinds: int) -> None:
    from checkpoint_doctor.trials import kernel

    user, group = os.geteuid(), os.getegid()
    if not user:
        # In a user namespace, root could no longer read the files of other users.
        with suppress(PermissionError):
            return kernel.unshare(kinds)
    kernel.unshare(kinds | kernel.NEW_USER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return None


def _is_within(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(folder)


def _writable_trees(paths: Iterable[str], scratch: str) -> list[str]:
    """Return the widest folder round each path that one overlay can cover, the outer ones first."""
    with open("/proc/self/mountinfo", "rb") as table:
        fields = (line.split()[4].decode("unicode_escape").encode("latin-1") for line in table)
        mounts = {os.fsdecode(field) for field in fields} - {scratch}

    def can_cover(folder: Path) -> bool:
        # An overlay would hide the mounts below it.
        return not any(_is_within(mount, str(folder)) and mount != str(folder) for mount in mounts)

    roots = []
    for number, given in enumerate(paths):
        path = Path(os.path.realpath(given))
        root = next(folder for folder in (path, *path.parents) if os.path.isdir(folder))
        while can_cover(root.parent) and _is_ours(root.parent) and _is_ours(root):
            root = root.parent
        if can_cover(root) or not number:
            roots.append(str(root))
        if not number and not can_cover(root):
            raise OSError(0, f"another file system is mounted within {root}")
    # Below a folder of another user's, as in /tmp, an overlay could not copy the parents.
    return sorted(
        root
        for root in set(roots)
        if not any(other != root and _covers(other, root) for other in roots)
    )


def _is_ours(folder: Path) -> bool:
    return folder != folder.parent and os.geteuid() in (0, folder.stat().st_uid)


def _covers(outer: str, inner: str) -> bool:
    between = [p for p in Path(inner).parents if _is_within(str(p), outer) and str(p) != outer]
    return _is_within(inner, outer) and all(map(_is_ours, between))


class PlainCopy:
    """For a system without namespaces. It shields the working folder, and nothing else."""

    def __init__(self, folder: str, scratch: str) -> None:
        self._original, self._kept = folder, os.path.join(scratch, "kept")
        self.folder = os.path.join(os.path.realpath(scratch), "copy", os.path.basename(folder))

    @contextmanager
    def fresh_disk(self, *, lasting: bool = False, kept: bool = False) -> Iterator[None]:
        def environments(parent: str, names: list[str]) -> list[str]:
            return [n for n in names if os.path.exists(os.path.join(parent, n, "pyvenv.cfg"))]

        # Links are followed, since a program would write through them.
        source = self._kept if kept else self._original
        shutil.copytree(source, self.folder, ignore=environments, ignore_dangling_symlinks=True)
        os.chdir(self.folder)
        try:
            yield
        finally:
            os.chdir(self._original)
            remove_tree(os.path.dirname(self.folder))

    def keep_disk(self) -> None:
        _copy_tree(self.folder, self._kept)

    def written(self) -> Iterator[str]:
        return (os.path.join(self.folder, path) for path in _files_in(self.folder))

    def processes(self, spared: Collection[int]) -> list[int]:
        """Return the processes that work in the copy, where the system shows that."""
        found = []
        for link in (process / "cwd" for process in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                if _is_within(os.readlink(link), self.folder):
                    found.append(int(link.parent.name))
        return [number for number in found if number != os.getpid() and number not in spared]


def memory_of(processes: Iterable[int]) -> int:
    """Count in bytes what these processes hold, without the files that they have mapped."""
    pages = 0
    for number in processes:
        with suppress(OSError):
            _, resident, shared, *_ = Path(f"/proc/{number}/statm").read_text().split()
            pages += int(resident) - int(shared)
    return pages * os.sysconf("SC_PAGE_SIZE") if pages else 0


def kill(processes: Iterable[int]) -> None:
    for number in processes:
        with suppress(OSError):
            os.kill(number, signal.SIGKILL)
