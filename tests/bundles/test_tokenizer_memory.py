"""A tokenizer.json may have tens of megabytes, most of them merges that are not needed."""

import json
import tracemalloc

from checkpoint_doctor.bundles.pretrained.tokens import read_tokenizer
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Part
from checkpoint_doctor.core.source import MemoryBytes


def test_an_emoji_does_not_multiply_the_memory():
    model = {"vocab": {"a": 0, "😀": 1}, "merges": ["a a"] * 200_000}
    tokenizer = {"added_tokens": [{"id": 2, "content": "é"}], "model": model}
    data = json.dumps(tokenizer, ensure_ascii=False).encode()
    part = Part("tokenizer.json", Role.TOKENIZER, lambda: MemoryBytes(data), None)
    tracemalloc.start()
    try:
        vocabulary = read_tokenizer(part)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (vocabulary.size, vocabulary.added) == (3, {2: "é"})
    assert peak_bytes < 3.5 * len(data)
