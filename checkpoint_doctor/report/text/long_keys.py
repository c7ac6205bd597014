"""Fits keys into a table's first column, so that a row stays one line."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from checkpoint_doctor.report.text.page import cells

_CUT = "..."
# A heading takes a line, so it is worth having only above a few keys.
_FEWEST_UNDER_A_HEADING = 3
# One part of a key with its separator. The dots of `{0..31}` separate nothing.
_PART = re.compile(r"(?:\{[0-9.,]*\}|[^./])*[./]")


class Fitted(NamedTuple):
    # The start of this key and of the next ones, to be shown on a line above them.
    heading: str
    label: str


def fitted(keys: Sequence[str], room: int) -> list[Fitted]:
    """Move a start that keys share into a heading; failing that, cut from the middle."""
    result: list[Fitted] = []
    while len(result) < len(keys):
        rest = keys[len(result) :]
        start, count = _shared_start(rest, room) if cells(rest[0]) > room else ("", 0)
        if count < _FEWEST_UNDER_A_HEADING:
            result.append(Fitted("", elided(rest[0], room)))
            continue
        for number, key in enumerate(rest[:count]):
            result.append(Fitted("" if number else start, _CUT + key.removeprefix(start)))
    # Two keys that the cut would make look the same stay whole.
    cuts = Counter(elided(key, room) for key in set(keys))
    return [
        row._replace(label=key) if row.label == elided(key, room) and cuts[row.label] > 1 else row
        for key, row in zip(keys, result, strict=True)
    ]


def _shared_start(keys: Sequence[str], room: int) -> tuple[str, int]:
    """Return the start whose removal makes the longest run of keys fit, and that run's length."""
    best, end = ("", 0), 0
    while part := _PART.match(keys[0][: 4 * room + 200], end):
        end, count = part.end(), 0
        start = keys[0][:end]
        for key in keys:
            if not key.startswith(start) or cells(_CUT + key[end:]) > room:
                break
            count += 1
        if count > best[1]:
            best = start, count
    return best


def elided(key: str, room: int) -> str:
    """Cut from the middle, and keep more of the end, which tells keys apart."""
    head = min(len(key), max(room - len(_CUT), 0) // 3)
    tail = max(room - len(_CUT) - head, 1)
    return key if cells(key) <= room else f"{key[:head]}{_CUT}{key[-tail:]}"
