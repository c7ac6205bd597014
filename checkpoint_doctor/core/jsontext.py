"""Decodes text files and parses JSON, with errors that name the line."""

import json
import re
from typing import Any


class TextError(ValueError):
    """The text cannot be read. The message names the line."""


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode any text file, as `json.loads` decodes bytes. Logs and excerpts use `replace`."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TextError(f"line {line} is not UTF-8; save the file as UTF-8") from error


def line_of(text: str, name: str, occurrence: int = 0) -> int:
    """Return the line on which a key or a string stands, or 1."""
    spellings = {name, json.dumps(name)[1:-1]}
    for pattern in (r"[\"']{}[\"']", r"(?<![\w-]){}(?![\w-])"):
        either = "|".join(pattern.format(re.escape(spelling)) for spelling in spellings)
        starts = [found.start() for found in re.finditer(either, text)]
        if starts:
            return text.count("\n", 0, starts[min(occurrence, len(starts) - 1)]) + 1
    return 1


def parse_json(text: str) -> tuple[Any, list[str]]:
    """Return the value, in which the last of two equal keys wins, and the keys that repeat."""
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    repeated.append(key)
                seen.add(key)
        return result

    try:
        return json.loads(text, object_pairs_hook=build), repeated
    except json.JSONDecodeError as error:
        raise TextError(f"line {error.lineno}, column {error.colno}: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise TextError("line 1: it nests too deeply, or holds an absurdly long number") from error
