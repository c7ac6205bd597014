"""Finds the config files that gave a model its sizes, and those that have the sizes it needs."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.model import ArgumentChange
from checkpoint_doctor.watching.event import shown
from checkpoint_doctor.watching.nearby import files_near, text_of

_CONFIGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")


class Settings(NamedTuple):
    # A line for each file that has all the values which the model was built with.
    given: list[Location]
    needed: list[Location]


def settings_near(folders: Sequence[str], changes: Sequence[ArgumentChange]) -> Settings:
    found = Settings([], [])
    for path in files_near(folders, _CONFIGS):
        text = text_of(path)
        for lines, side in zip(found, ("given", "needed"), strict=True):
            numbers = [_line(text, change.name, getattr(change, side)) for change in changes]
            if numbers and all(numbers):
                lines.append(Location(shown(os.path.abspath(path)), numbers[0]))
    return found


def _line(text: str, name: str, value: object) -> int:
    key = re.escape(name.rpartition(".")[2])
    pattern = rf"""(?<![\w-]){key}["']?\s*[:=]\s*["']?{"".join(_spelt(value))}(?![\w.])"""
    found = re.search(pattern, text, re.I)
    return text.count("\n", 0, found.start()) + 1 if found else 0


def _spelt(value: object) -> Iterator[str]:
    for word in re.findall(r"[^\s,\[\]\"]+", json.dumps(value, default=repr)):
        yield rf"""[\s,\[("']*{re.escape(word)}"""
