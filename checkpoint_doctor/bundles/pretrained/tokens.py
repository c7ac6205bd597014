"""How many rows of an embedding a folder's tokenizer can ask for."""

import json
import posixpath
import re
from functools import lru_cache
from typing import Any, NamedTuple

from checkpoint_doctor.bundles.pretrained.models import settings_of
from checkpoint_doctor.core import limits
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Bundle, Part
from checkpoint_doctor.core.jsontext import TextError, decode_text

# A text model may share its tokenizer with a multimodal one, as the smallest Gemma 3 does.
_PLACEHOLDER = re.compile("image|audio|video", re.IGNORECASE)


class Vocabulary(NamedTuple):
    file: str
    # The highest id, plus one.
    size: int
    added: dict[int, str]


def vocabulary_in(bundle: Bundle, folder: str) -> Vocabulary | None:
    """Return None without a tokenizer that can be read. SentencePiece's own file is not."""

    def part(name: str) -> Part | None:
        return bundle.part(posixpath.join(folder, name))

    found = []
    if fast := part("tokenizer.json"):
        if isinstance(vocabulary := read_tokenizer(fast), Vocabulary):
            found.append(vocabulary)
    elif words := part("vocab.txt"):
        data = words.source().read(0, limits.HEADER_BYTES)
        found.append(Vocabulary(words.name, len(data.rstrip(b"\r\n").splitlines()), {}))
    elif pieces := part("vocab.json"):
        found.append(Vocabulary(pieces.name, _size(settings_of(pieces)), {}))
    if not fast and (extra := part("added_tokens.json")):
        added = {n: text for text, n in settings_of(extra).items() if type(n) is int}
        found.append(_with_added(extra.name, 0, added))
    config = part("tokenizer_config.json")
    listed = settings_of(config).get("added_tokens_decoder")
    if config and isinstance(listed, dict):
        added = {int(n): _text(t) for n, t in listed.items() if n.isdecimal() and len(n) < 20}
        found.append(_with_added(config.name, 0, added))
    return max(found, key=lambda vocabulary: vocabulary.size, default=None)


# The rules run again after each round of repairs, and the file may have tens of megabytes.
@lru_cache(maxsize=4)
def read_tokenizer(part: Part) -> Vocabulary | str:
    """Read a tokenizer.json, or say why that fails. Its merges, most of its size, are skipped."""
    try:
        data = part.source().read(0, limits.HEADER_BYTES)
        if json.detect_encoding(data) != "utf-8":
            data = decode_text(data).encode()
        # One emoji would make Python keep four bytes a character. Latin-1 gives the same ids.
        text = data.decode("latin-1")
        del data
        if not text[-64:].rstrip().endswith("}"):
            return "it is cut short, or is not JSON"
        vocab, tokens = _value_of("vocab", text), _value_of("added_tokens", text) or ()
    except (TextError, ReadError, RecursionError, ValueError) as error:
        return str(error)
    listed = (token for token in tokens if isinstance(token, dict))
    added = {
        token["id"]: _text(token).encode("latin-1", "replace").decode(errors="replace")
        for token in listed
        if type(token.get("id")) is int
    }
    return _with_added(part.name, _size(vocab), added)


def _value_of(field: str, text: str) -> Any:
    """Parse only this field. A token of the same name is followed by a number, not a bracket."""
    found = re.search(rf'"{field}"\s*:\s*(?=[\[{{])', text)
    return found and json.JSONDecoder().raw_decode(text, found.end())[0]


def _size(vocab: object) -> int:
    if isinstance(vocab, dict):
        return max((n for n in vocab.values() if type(n) is int), default=-1) + 1
    return len(vocab) if isinstance(vocab, list) else 0


def _text(token: object) -> str:
    return str(token.get("content") if isinstance(token, dict) else token)


def _with_added(file: str, size: int, added: dict[int, str]) -> Vocabulary:
    added = {number: text for number, text in added.items() if not _PLACEHOLDER.search(text)}
    return Vocabulary(file, max(size, max(added, default=-1) + 1), added)
