"""The few calls of Linux that a sandbox needs, and that Python 3.11 does not offer."""

import ctypes
import fcntl
import os
import signal
import socket
import struct

NEW_MOUNTS, NEW_IPC, NEW_USER = 0x20000, 0x8000000, 0x10000000
NEW_PROCESSES, NEW_NETWORK = 0x20000000, 0x40000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
# Not executable, no devices, no set-user-id: /proc may be mounted in no laxer way than it was.
AS_PROC = 0xE
_DETACH, _CURRENT_FOLDER, _AT_RECURSIVE = 2, -100, 0x8000
# It has this number on every architecture, and a wrapper only in recent C libraries.
_MOUNT_SETATTR = 442
_SET_DEATH_SIGNAL, _DROP_CAPABILITY, _MAY_MOUNT = 1, 24, 21
_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41

_LIBC = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int | str | bytes | None) -> None:
    values = [os.fsencode(a) if isinstance(a, str) else a for a in arguments]
    if getattr(_LIBC, name)(*(ctypes.c_long(v) if isinstance(v, int) else v for v in values)) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    _call("unshare", kinds)


def mount(source: str, target: str, kind: str | None, flags: int = 0, options: str = "") -> None:
    _call("mount", source, target, kind, flags, options or None)


def unmount(target: str) -> None:
    _call("umount2", target, _DETACH)


def set_read_only(path: str, is_read_only: bool) -> None:
    """This reaches every mount below the path."""
    change = struct.pack("4Q", is_read_only, not is_read_only, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _CURRENT_FOLDER, path, _AT_RECURSIVE, change, len(change))


def die_with_parent() -> None:
    _call("prctl", _SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def forbid_programs_to_mount() -> None:
    _call("prctl", _DROP_CAPABILITY, _MAY_MOUNT, 0, 0, 0)


def start_loopback() -> None:
    """torchrun's ranks meet there."""
    with socket.socket() as any_socket:
        fcntl.ioctl(
            any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING)
        )
