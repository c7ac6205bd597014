"""Finds the line on which each thing in a recipe stands, which tomllib does not tell."""

import re
import tomllib
from contextlib import suppress

from checkpoint_doctor.core import limits
from checkpoint_doctor.repair.recipes.recipe import LineError

_TOKEN = re.compile(r"""\"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*|\[\[|[\w-]++|[.=]""")


class Lines:
    def __init__(self, text: str) -> None:
        # The line of each `[[change]]`, after one for the top of the file.
        self.headers = [1]
        # For each of those: the lines of each name that is set, and of any other word or string.
        self.places: list[dict[tuple[str, bool], list[int]]] = [{}]
        for number, line in enumerate(text.split("\n"), start=1):
            tokens = _TOKEN.findall(line)
            # tomllib's time and memory grow with the square of a dotted name's length.
            if tokens.count(".") > limits.RECIPE_DEPTH:
                raise LineError(number, "a name has too many dots. Put it in quotes.")
            if tokens[:2] == ["[[", "change"]:
                self.headers.append(number)
                self.places.append({})
            for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
                is_set = following in ("=", ".") or line.lstrip().startswith("[")
                self.places[-1].setdefault((_text(token), is_set), []).append(number)

    def of_block(self, block: int) -> int:
        return self.headers[min(block, len(self.headers) - 1)]

    def of(self, block: int, name: str, after: int = 0, *, is_set: bool = True) -> int:
        """Blocks count from 1; 0 is the top of the file."""
        found = self.places[min(block, len(self.places) - 1)].get((name, is_set), ())
        return next((line for line in found if line >= after), after or self.of_block(block))


def _text(token: str) -> str:
    if token[0] == '"' and "\\" in token:
        with suppress(tomllib.TOMLDecodeError):
            return str(tomllib.loads(f"a = {token}")["a"])
    return token[1:-1] if token[0] in "'\"" else token
