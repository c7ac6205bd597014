"""Lines of styled text. Everything passes through here, so text from a file stays text."""

import re
import textwrap
from collections.abc import Sequence

from checkpoint_doctor.core.text import printable

# Text and a rich style, which may be empty.
Span = tuple[str, str]
Line = list[Span]

# A CI runner obeys a log line that opens with `::`, and `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(?:vso)?\[)")


_QUOTED = re.compile(r'`[^`]*`|"[^"]*"')
# Stands for a space that may not break. Printable text never holds it.
_GLUE = "\0"


def cells(text: str) -> int:
    """Count the columns that text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class Page:
    def __init__(self, width: int) -> None:
        self.width = width
        self.lines: list[Line] = []

    def add(self, *spans: Span | str) -> None:
        line = [(span, "") if isinstance(span, str) else span for span in spans]
        line = [(printable(text), style) for text, style in line]
        whole = "".join(text for text, _ in line)
        defused = _WORKFLOW_COMMAND.sub(lambda found: f"{found[0]}\\", whole)
        self.lines.append(line if defused == whole else [(defused, "")])

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def paragraph(
        self, text: str, label: Span | str = "", style: str = "", *, hang: str = ""
    ) -> None:
        """Wrap text to the width, with a label before its first line and a hanging indent."""
        indent = len(label if isinstance(label, str) else label[0])
        room = max(self.width - indent, 20)

        def glued(found: re.Match[str]) -> str:
            # Room is left for the punctuation around it.
            return found[0].replace(" ", _GLUE) if len(found[0]) + 4 <= room else found[0]

        # Keys, paths, code and quoted errors stay whole, to be copied and searched for.
        lines = textwrap.wrap(
            _QUOTED.sub(glued, printable(text)),
            room,
            subsequent_indent=hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for number, line in enumerate(lines):
            self.add(" " * indent if number else label, (line.replace(_GLUE, " "), style))

    def advice(self, text: str, label: Span) -> None:
        """Write a paragraph in which code too long to fit gets a line of its own, to be pasted."""
        done, indent = 0, len(label[0])
        for found in _QUOTED.finditer(text):
            if found[0].startswith("`") and len(found[0]) + 4 > self.width - indent:
                self.paragraph(text[done : found.start()].lstrip("., "), label)
                self.add((found[0][1:-1], "bold"))
                done, label = found.end(), (" " * indent, "")
        self.paragraph(text[done:].lstrip("., ") if done else text, label)

    def table(self, rows: Sequence[tuple[str, Sequence[str], str]]) -> None:
        """Lay out rows of (name, other cells, style). A name too long to fit gets its own line."""
        rows = [(printable(name), list(map(printable, rest)), style) for name, rest, style in rows]
        widths, space, room = self._columns([rest for _, rest, _ in rows])
        name_width = max(
            (cells(name) for name, rest, _ in rows if rest and cells(name) <= room), default=1
        )
        for name, rest, style in rows:
            tail = "".join(
                " " * space + cell + " " * (w - cells(cell))
                for cell, w in zip(rest, widths, strict=False)
                if w
            )
            if rest and cells(name) > name_width:
                self.add((name, style))
                self.add(((" " * name_width + tail).rstrip(), style))
            else:
                self.add(((name + " " * (name_width - cells(name)) + tail).rstrip(), style))

    def room_for_names(self, rows: Sequence[Sequence[str]]) -> int:
        """Return the width that a table with these other cells leaves for its names."""
        return self._columns([list(map(printable, row)) for row in rows])[2]

    def _columns(self, rows: Sequence[Sequence[str]]) -> tuple[list[int], int, int]:
        widths = [max(map(cells, column)) for column in zip(*filter(None, rows), strict=True)]
        space = 2 if sum(widths) + 2 * len(widths) + 24 <= self.width else 1
        return widths, space, max(self.width - sum(w + space for w in widths if w), 1)

    def plain(self) -> str:
        return "".join("".join(text for text, _ in line) + "\n" for line in self.lines)
