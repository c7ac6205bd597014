"""How a report shows at Python's prompt and in a notebook: a short table, not all its fields."""

from collections.abc import Iterable
from itertools import islice

from checkpoint_doctor.core.text import printable, shorten

Row = tuple[str, ...]
_MOST_ROWS, _WIDEST_CELL = 20, 300


class Displayed:
    __slots__ = ()

    def _summary(self) -> tuple[str, Iterable[Row]]:
        """Return a title, and the rows of the table."""
        raise NotImplementedError

    def _table(self) -> tuple[str, list[Row]]:
        title, every = self._summary()
        rest = iter(every)
        rows = [
            tuple(printable(shorten(cell, _WIDEST_CELL)) for cell in row)
            for row in islice(rest, _MOST_ROWS)
        ]
        if more := sum(1 for _ in rest):
            rows.append((f"and {more:,} more",))
        return printable(title), rows

    def __repr__(self) -> str:
        title, rows = self._table()
        lines = "".join(f"\n  {'  '.join(row)}" for row in rows)
        return f"<{type(self).__name__}: {title}{lines}>"

    def _repr_html_(self) -> str:
        from html import escape

        title, rows = self._table()
        cells = ("".join(f'<td style="text-align:left">{escape(c)}</td>' for c in r) for r in rows)
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table><caption>{escape(title)}</caption>{body}</table>"
