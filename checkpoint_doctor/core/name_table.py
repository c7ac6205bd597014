"""Tables of the names that libraries and habit give to things.

A name is the weakest evidence there is: use a table only where no fact about the model or the file
decides. Every row says where its name comes from, and has an example that a test runs.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple


class Name(NamedTuple):
    # A regular expression, searched for anywhere in the text.
    pattern: str
    example: str
    source: str


class NameTable:
    def __init__(self, *rows: Name) -> None:
        self._rows = rows

    def __iter__(self) -> Iterator[Name]:
        return iter(self._rows)

    @cached_property
    def _any_row(self) -> re.Pattern[str]:
        return re.compile("|".join(f"(?:{row.pattern})" for row in self._rows))

    def has(self, text: str) -> bool:
        return self._any_row.search(text) is not None

    def row_for(self, text: str) -> Name | None:
        if not self.has(text):
            return None
        return next(row for row in self._rows if re.search(row.pattern, text))
