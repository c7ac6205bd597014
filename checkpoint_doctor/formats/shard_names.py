"""How Hugging Face names shards and their index."""

import re
from typing import NamedTuple

INDEX_SUFFIX = re.compile(r"\.index(\.\w+)?\.json$")
_SHARD = re.compile(r".+-\d{1,6}-of-(\d{1,6})(?:\.\w+)?(\.(?:safetensors|bin|pt|pth))")
# torch.distributed.checkpoint's name for one rank's piece of a shard.
RANK_FILE = re.compile(
    r"shard-(?P<rank>\d{1,9})-model-(?P<number>\d{1,6})-of-(?P<total>\d{1,6})\.safetensors"
)
_NUMBER = re.compile(r"\d+(?=-of-\d+(?:\.\w+){1,2}$)")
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
    found = None if RANK_FILE.fullmatch(name) else _SHARD.fullmatch(name)
    return Series(stem, int(found[1]), found[2]) if found and (stem := weight_name(name)) else None


def number_of(shard: str) -> int:
    return int(_NUMBER.findall(shard)[0])


def with_number(shard: str, number: int) -> str:
    return _NUMBER.sub(lambda old: str(number).zfill(len(old[0])), shard)


def absent_shards(names: list[str]) -> tuple[str, ...]:
    """Return what one series lacks. `of-00002` may count 1 and 2, 0 and 1, or 0, 1 and 2."""
    series, numbers = series_of(names[0]), set(map(number_of, names))
    assert series is not None
    wanted = range(series.total) if 0 in numbers else range(1, series.total + 1)
    return tuple(with_number(names[0], number) for number in wanted if number not in numbers)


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
