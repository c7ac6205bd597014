"""Has Linux refuse the memory that a wrong guess asks for, through NumPy or any other library."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_MOST_NEW_BYTES = 2 << 30


@contextmanager
def memory_capped() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    limits = (*before, _first_data_bytes() + _MOST_NEW_BYTES)
    most = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
    resource.setrlimit(resource.RLIMIT_DATA, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@cache
def _first_data_bytes() -> int:
    """Measured once, so that what earlier builds have kept counts against the cap."""
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(b"VmData:"))
