"""Command lines as text that can be pasted into the user's shell."""

import os
import re
import shlex
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+")
# Within double quotes PowerShell expands the first two, and the shells disagree about the third.
_NO_COMMON_SPELLING = re.compile(r'[$`"]')


def command_text(words: Iterable[str]) -> str:
    # Git Bash sets MSYSTEM.
    is_posix = os.name != "nt" or "MSYSTEM" in os.environ
    return " ".join(map(for_posix if is_posix else for_windows, words))


def for_posix(word: str) -> str:
    """Use `$'...'` for a word that a report would alter: unprintable, or with a CI log's `##`."""
    if word.isprintable() and "##" not in word:
        return shlex.quote(word)
    plain = (
        chr(b) if 32 <= b < 127 and b not in b"'\\#" else f"\\x{b:02x}" for b in os.fsencode(word)
    )
    return f"$'{''.join(plain)}'"


def for_windows(word: str) -> str:
    """Quote for both cmd and PowerShell where that can be done, and else for the one in use."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # Only cmd sets PROMPT.
    if _NO_COMMON_SPELLING.search(word) and "PROMPT" not in os.environ:
        return "'" + word.replace("'", "''") + "'"
    # Backslashes are doubled where a quote follows them.
    inner = re.sub(r'(\\*)("|$)', lambda found: found[1] * 2 + found[2] * 2, word)
    return f'"{inner}"'
