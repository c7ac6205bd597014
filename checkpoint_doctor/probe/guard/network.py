"""Cuts a process off from every network, for good, before it runs any of the model's code."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
import sys

from .landlock import forbid_new_privileges

# From <linux/audit.h> and <asm/unistd.h>: each CPU's tag, and its numbers for socket and connect.
_CPUS = {"x86_64": (0xC000003E, 41, 42), "aarch64": (0xC00000B7, 198, 203)}
# A ring can open sockets without those calls.
_IO_URING_SETUP = 425
# From <linux/prctl.h>, <linux/seccomp.h> and <linux/bpf_common.h>.
_SET_SECCOMP, _FILTER_MODE = 22, 2
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_OFFSET, _CPU_OFFSET, _ARGUMENT_OFFSET = 0, 4, 16
_AF_UNIX = 1

_OUTWARD_EVENTS = (
    "socket.connect",
    "socket.get",
    "socket.send",
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.spawn",
    "os.posix_spawn",
)


def go_offline() -> None:
    # The hub's client then takes what is in its cache at once, and does not retry.
    os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_OFFLINE="1")
    if not _forbid_sockets():
        sys.addaudithook(_refuse_outward_events)


def _forbid_sockets() -> bool:
    """Return whether Linux agreed. It holds for native code, DNS and child processes too."""
    if sys.platform != "linux" or platform.machine() not in _CPUS or sys.maxsize < 1 << 32:
        return False
    cpu, socket, connect = _CPUS[platform.machine()]
    # A local socket may be made, as CUDA does. It cannot connect, so it reaches no resolver.
    # Each is an operation, how many to skip if its test holds and if it fails, and a number.
    program = [
        (_LOAD, 0, 0, _CPU_OFFSET),
        (_JUMP_IF_EQUAL, 0, 7, cpu),
        (_LOAD, 0, 0, _CALL_OFFSET),
        (_JUMP_IF_EQUAL, 5, 0, connect),
        (_JUMP_IF_EQUAL, 4, 0, _IO_URING_SETUP),
        (_JUMP_IF_EQUAL, 0, 2, socket),
        (_LOAD, 0, 0, _ARGUMENT_OFFSET),
        (_JUMP_IF_EQUAL, 0, 1, _AF_UNIX),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL_WITH | errno.ENETUNREACH),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    forbid_new_privileges()
    return bool(ctypes.CDLL(None).prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), header) == 0)


def _refuse_outward_events(event: str, _arguments: object) -> None:
    """Without the kernel's help a child process could not be held back, so none is started."""
    if event.startswith(_OUTWARD_EVENTS) and event != "socket.gethostname":
        raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
