"""Skips the programs that a model's code starts, unless they can do no harm."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from typing import Any

from ..places import PROBE, is_users
from .overlay import Overlay

_ONLY_READS = re.compile(
    r"(\S*/)?(git (rev-parse|describe|log|show|diff)|nvidia-smi|nvcc --version|cat|ls|echo|uname"
    r"|hostname|whoami|which|nproc|lscpu|stty size)\b[^;&|<>`$\n]*"
)
_STDOUT_POSITION = 3


def guard_commands(overlay: Overlay, confined: bool) -> None:
    """`confined` says that the kernel keeps every child process from changing files."""
    start: Any = subprocess.Popen.__init__
    system = os.system

    def skips(command: Any, output_is_read: bool) -> bool:
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        text = " ".join(map(os.fsdecode, words))
        if _ONLY_READS.fullmatch(text) or (confined and output_is_read) or not _asked_by_user():
            return False
        overlay.diverted[f"`{text}`"] = None
        return True

    def guarded_start(self: Any, args: Any, *rest: Any, **more: Any) -> None:
        stdout = rest[_STDOUT_POSITION] if len(rest) > _STDOUT_POSITION else more.get("stdout")
        if skips(args, stdout == subprocess.PIPE):
            args = "exit 0" if more.get("shell") else [sys.executable, "-S", "-c", ""]
            more = {**more, "executable": None, "cwd": None}
        start(self, args, *rest, **more)

    subprocess.Popen.__init__ = guarded_start  # type: ignore[method-assign]
    os.system = lambda command: 0 if skips(command, False) else system(command)


def _asked_by_user() -> bool:
    """A library's own commands are needed: they compile an extension, or ask about the machine."""
    frame: Any = sys._getframe()
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(PROBE)
        or frame.f_globals.get("__name__") in ("subprocess", "os")
    ):
        frame = frame.f_back
    return is_users(frame.f_code.co_filename)
