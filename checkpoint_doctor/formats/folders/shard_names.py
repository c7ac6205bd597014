"""How Hugging Face names shards and their index."""

import re
from typing import NamedTuple

INDEX_SUFFIX = re.compile(r"\.index(\.\w+)?\.json$")
_SHARD = re.compile(r".+-\d{1,6}-of-(\d{1,6})(?:\.\w+)?(\.(?:safetensors|bin|pt|pth))")
_WEIGHT_NAME = re.compile(
    r"(.+?)(\.[a-z]\w*)?(?:-\d{1,6}-of-\d{1,6})?(\.[a-z]\w*)?\.(?:safetensors|bin|pt|pth)"
    r"(?:\.index(\.\w+)?\.json)?"
)


class WeightName(NamedTuple):
    """What a weight file, its shards and their index have in common, whatever their format."""

    stem: str
    # Such as `.fp16`.
    variant: str = ""

    def single_file(self, suffix: str) -> str:
        return f"{self._stem_for(suffix)}{self.variant}{suffix}"

    def index_file(self, suffix: str) -> str:
        return f"{self._stem_for(suffix)}{suffix}.index{self.variant}.json"

    def shard_file(self, suffix: str, number: int, total: int) -> str:
        return f"{self._stem_for(suffix)}{self.variant}-{number:05d}-of-{total:05d}{suffix}"

    def _stem_for(self, suffix: str) -> str:
        return "pytorch_model" if (self.stem, suffix) == ("model", ".bin") else self.stem


def weight_name(name: str) -> WeightName | None:
    found = _WEIGHT_NAME.fullmatch(name)
    if found is None:
        return None
    stem, *variants = found.groups("")
    return WeightName("model" if stem == "pytorch_model" else stem, "".join(variants))


class Series(NamedTuple):
    name: WeightName
    total: int
    suffix: str


def series_of(name: str) -> Series | None:
    found = _SHARD.fullmatch(name)
    return Series(own, int(found[1]), found[2]) if found and (own := weight_name(name)) else None


def with_number(shard: str, number: int) -> str:
    return re.sub(r"\d+(?=-of-\d+\.)", lambda old: str(number).zfill(len(old[0])), shard)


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
