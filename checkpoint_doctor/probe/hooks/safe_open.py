"""Watches safetensors' `safe_open`, which programs without torch use too."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .watch import Watch
from .wrapping import Call, wrap_class


def into_safetensors(watch: Watch, module: Any) -> None:
    wrap_class(watch, module, "safe_open", _open)


def _open(watch: Watch, call: Call) -> Iterator[None]:
    if "torch" not in sys.modules:
        return
    from . import files
    from .sources import Sources

    # A loader may open its file again for each tensor.
    reads = watch.part(Sources).reads_of(files.path_of(call.argument(0, "filename")))
    if all(read.holders for read in reads):
        yield from files.load("safe_open", "filename", watch, call)
