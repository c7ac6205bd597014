"""Measures how much two names have in common."""

import re
from collections.abc import Sequence
from functools import lru_cache

# Words for one thing, the usual one first, with who uses the others.
SYNONYMS = {
    ("q", "query", "queries", "wq"): "BERT, Meta's Llama",
    ("k", "key", "keys", "wk"): "BERT, Meta's Llama",
    ("v", "value", "values", "wv"): "BERT, Meta's Llama",
    ("out", "o", "output", "wo"): "T5, BERT, Meta's Llama",
    ("gate", "w1"): "Meta's Llama, Mixtral",
    ("down", "w2"): "Meta's Llama, Mixtral",
    ("up", "w3"): "Meta's Llama, Mixtral",
    ("attn", "attention", "att", "mha"): "BERT, RWKV",
    ("mlp", "ffn", "ff", "feed"): "RWKV, diffusers, Meta's Llama",
    ("shortcut", "downsample", "skip", "residual"): "torchvision's ResNet",
    ("weight", "kernel", "gamma", "scale"): "Keras, Flax",
    ("bias", "beta"): "Keras",
    ("var", "variance"): "Keras",
}
# These say what kind of layer it is, which its shapes say better, and not which one it is.
KINDS = frozenset(
    (
        "conv",
        "linear",
        "fc",
        "dense",
        "proj",
        "norm",
        "ln",
        "bn",
        "layer",
        "layers",
        "block",
        "blocks",
        "model",
        "net",
    )
)
_USUAL = {word: words[0] for words in SYNONYMS for word in words}
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_NUMBERED = re.compile(r"(.*[^0-9])([0-9]+)", re.S)
_SHORTEST_ABBREVIATION = 3


def usual_word(word: str) -> str:
    return _USUAL.get(word.lower(), word.lower())


@lru_cache(maxsize=4096)
def _words(segment: str) -> frozenset[str]:
    words = {usual_word(word) for word in _WORD.findall(segment)}
    if segment.lower() in _USUAL:
        words = {usual_word(segment)}
    words -= KINDS
    # The very same segment counts twice.
    return frozenset(words | {f"={segment}="} if words and not segment[-1].isdecimal() else words)


def _numbers(name: str) -> dict[str, str]:
    """Return a name's numbers, each under what it counts."""
    segments = name.split(".")
    numbered = [found for segment in segments if (found := _NUMBERED.fullmatch(segment))]
    numbers = {f"{found[1]}#": found[2] for found in numbered}
    numbers |= {f"#{place}": found[2] for place, found in enumerate(reversed(numbered))}
    path = ".".join(segment for segment in segments if segment.isdecimal())
    return numbers | ({"path": path} if path else {})


def _comparable_numbers(
    old: Sequence[str], new: Sequence[str], order_decides: bool
) -> list[list[set[tuple[str, str]]]]:
    """Keep the numbers that both sides count alike: conv1 of three need not be conv1 of two."""
    sides = [[_numbers(name) for name in names] for names in (old, new)]
    comparable = set()
    for counted in {key for numbers in sides[0] for key in numbers}:
        ours, theirs = ({n[counted] for n in side if counted in n} for side in sides)
        nested = len(old) != len(new) and (ours <= theirs or theirs <= ours)
        everywhere = all(counted in numbers for side in sides for numbers in side)
        beats_order = counted.endswith("#") or (everywhere and counted != "path")
        if (ours == theirs or nested) and (beats_order or not order_decides):
            comparable.add(counted)
    return [[{item for item in n.items() if item[0] in comparable} for n in side] for side in sides]


def _abbreviates(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short == long or (len(short) >= _SHORTEST_ABBREVIATION and long.startswith(short))


def likeness(old: Sequence[str], new: Sequence[str], *, order_decides: bool) -> list[list[int]]:
    """Count the distinctive words and numbers that each old name shares with each new one."""
    ours, theirs = (
        [{word for part in name.split(".") for word in _words(part)} for name in names]
        for names in (old, new)
    )
    known = set().union(*theirs)
    similar = {word: {w for w in known if _abbreviates(word, w)} for word in set().union(*ours)}
    ours = [set().union(*(similar[word] for word in words)) for words in ours]
    our_numbers, their_numbers = _comparable_numbers(old, new, order_decides)
    return [
        [len(words & w) + len(numbers & n) for w, n in zip(theirs, their_numbers, strict=True)]
        for words, numbers in zip(ours, our_numbers, strict=True)
    ]
