"""How Hugging Face names shards and their index."""

import re
from typing import NamedTuple

INDEX_SUFFIX = re.compile(r"\.index(\.\w+)?\.json$")
_SHARD = re.compile(r"(.+)-(\d{1,6})-of-(\d{1,6})((?:\.\w+)?\.(?:safetensors|bin|pt|pth))")


class Series(NamedTuple):
    stem: str
    total: int
    suffix: str

    @property
    def index_name(self) -> str:
        return f"{self.stem}{self.suffix}.index.json"

    def shard_name(self, number: int) -> str:
        return f"{self.stem}-{number:05d}-of-{self.total:05d}{self.suffix}"


def series_of(name: str) -> Series | None:
    found = _SHARD.fullmatch(name)
    return found and Series(found[1], int(found[3]), found[4])


def is_index(name: str) -> bool:
    """Other tools keep index.json files too; ours follow the name of a weight file."""
    return bool(re.search(r"\.(safetensors|bin|pt|pth)$", INDEX_SUFFIX.sub("", name))) and bool(
        INDEX_SUFFIX.search(name)
    )


def group_by_series(names: list[str]) -> dict[Series, list[str]]:
    groups: dict[Series, list[str]] = {}
    for name in names:
        if series := series_of(name):
            groups.setdefault(series, []).append(name)
    return groups
