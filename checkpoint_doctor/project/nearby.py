"""Looks through the text files around a program, for a class or a setting that it needs."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from checkpoint_doctor.core.jsontext import decode_text

_DEEPEST = 5
_MOST_ENTRIES = 20_000
_LARGEST_BYTES = 1 << 19
_SKIPPED = ("__pycache__", "node_modules", "site-packages", "dist-packages")


def shown(path: str) -> str:
    """Shorten a path to what follows the working folder."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def words_in(path: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", os.path.splitext(path)[0].lower()))


def files_near(folders: Iterable[str], suffixes: tuple[str, ...]) -> Iterator[str]:
    """Yield the nearest first. A folder with a dataset in it does not use up the search."""
    queue, seen, entries = deque((os.path.abspath(f), 0) for f in folders), set[str](), 0
    while queue and entries < _MOST_ENTRIES:
        folder, depth = queue.popleft()
        if folder in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as listing:
            first = [entry for _, entry in zip(range(_MOST_ENTRIES // 20), listing, strict=False)]
            entries += len(first)
            for entry in sorted(first, key=lambda entry: entry.name):
                if entry.name.lower().endswith(suffixes) and entry.is_file():
                    yield entry.path
                elif entry.name.startswith(".") or entry.name in _SKIPPED:
                    continue
                elif depth < _DEEPEST and entry.is_dir(follow_symlinks=False):
                    queue.append((entry.path, depth + 1))


def text_of(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return decode_text(file.read(_LARGEST_BYTES), "replace")
    return ""
