"""Has Linux refuse every write outside some folders, from native code and child processes too."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

# From <linux/landlock.h> and <linux/prctl.h>. The calls have these numbers on every usual CPU.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
# Writing a file, and removing or making any kind of entry; renaming across folders; truncating.
_RIGHTS_BY_VERSION = {1: 0x1FF2, 2: 0x2000, 3: 0x4000}


def forbid_new_privileges() -> None:
    """Linux lets a process restrict itself only after this."""
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def confine(folders: list[str]) -> bool:
    """Return whether the kernel agreed. It holds for this thread, and for all that it starts."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)

    def call(*arguments: int | bytes) -> int:
        return int(
            libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
        )

    version = call(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    rights = sum(right for since, right in _RIGHTS_BY_VERSION.items() if since <= version)
    ruleset = call(_CREATE_RULESET, struct.pack("Q", rights), 8, 0) if rights else -1
    if ruleset < 0:
        return False
    for folder in filter(os.path.isdir, folders):
        descriptor = os.open(folder, os.O_PATH)
        call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    forbid_new_privileges()
    confined = call(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return confined
