"""Keys with blanks: `{i}`, `{i+1}` and `{i=0..3,7}` for numbers, and `{name}` for any text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from checkpoint_doctor.core.text import shorten

ANY_TEXT = "name"
Filling = Mapping[str, int | str]

_BRACES = re.compile(r"\{([^{}]*)\}")
_RUN = r"[0-9]{1,9}(?:\.\.[0-9]{1,9})?"
_NUMBER_BLANK = re.compile(rf"([a-z])(?:([+-][0-9]{{1,9}})|=({_RUN}(?:,{_RUN})*))?")
_CHARACTER = re.compile(r"U\+((?:10|0?[0-9A-F])?[0-9A-F]{4})")
# TOML cannot hold a lone surrogate, which a pickle's keys can.
_NEEDS_ESCAPE = re.compile("[{}'\ud800-\udfff]")
_NUMBER = r"(?<![0-9])(0|[1-9][0-9]{0,8})(?![0-9])"


@dataclass(frozen=True, slots=True)
class Blank:
    letter: str
    shift: int = 0
    # The numbers that it may take; any, if there are none.
    runs: tuple[range, ...] = ()


@dataclass(frozen=True, slots=True)
class Pattern:
    parts: tuple[str | Blank, ...]
    blanks: tuple[Blank, ...]

    @property
    def letters(self) -> set[str]:
        return {blank.letter for blank in self.blanks}

    def filled(self, filling: Filling) -> str:
        return "".join(p if isinstance(p, str) else _filled(p, filling) for p in self.parts)

    def regex(self) -> re.Pattern[str]:
        def of(part: str | Blank) -> str:
            if isinstance(part, str):
                return re.escape(part)
            return "(.+)" if part.letter == ANY_TEXT else _NUMBER

        return re.compile("".join(map(of, self.parts)), re.DOTALL)

    def filling(self, found: re.Match[str]) -> Filling | None:
        """Return None where one letter would have to take two values."""
        filling: dict[str, int | str] = {}
        for blank, text in zip(self.blanks, found.groups(), strict=True):
            value = text if blank.letter == ANY_TEXT else int(text) - blank.shift
            if filling.setdefault(blank.letter, value) != value:
                return None
        return filling


def _filled(blank: Blank, filling: Filling) -> str:
    value = filling[blank.letter]
    if isinstance(value, str):
        return value
    if value + blank.shift < 0:
        raise ValueError(f"{{{blank.letter}{blank.shift:+}}} would be {value + blank.shift}")
    return str(value + blank.shift)


@lru_cache(maxsize=4096)
def pattern_of(text: str) -> Pattern:
    """ValueError says what is wrong with the text."""
    pieces = _BRACES.split(text)
    if any(brace in piece for piece in pieces[::2] for brace in "{}"):
        raise ValueError(f"a brace in `{shorten(text, 80)}` has no partner")
    parts = tuple(_part(piece) if at % 2 else piece for at, piece in enumerate(pieces))
    blanks = tuple(part for part in parts if isinstance(part, Blank))
    if sum(blank.letter == ANY_TEXT for blank in blanks) > 1:
        raise ValueError(f"a key may have {{{ANY_TEXT}}} only once")
    return Pattern(parts, blanks)


def _part(inside: str) -> str | Blank:
    if inside == ANY_TEXT:
        return Blank(ANY_TEXT)
    if character := _CHARACTER.fullmatch(inside):
        return chr(int(character[1], 16))
    found = _NUMBER_BLANK.fullmatch(inside.replace(" ", ""))
    if found is None:
        raise ValueError(
            f"{{{shorten(inside, 40)}}} is not a blank such as {{i}}, {{i+1}}, {{i=0..3,7}} or "
            f"{{{ANY_TEXT}}}"
        )
    ends = [run.split("..") for run in found[3].split(",")] if found[3] else []
    runs = tuple(range(int(pair[0]), int(pair[-1]) + 1) for pair in ends)
    return Blank(found[1], int(found[2] or 0), runs)


def escaped(key: str) -> str:
    """Return the pattern that means just this key."""
    return _NEEDS_ESCAPE.sub(lambda found: f"{{U+{ord(found[0]):04X}}}", key)
