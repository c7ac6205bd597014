"""Builds HTML. Every string is escaped unless it was made here, so text from a file stays text."""

from collections.abc import Iterable
from html import escape

from checkpoint_doctor.core.text import printable


class Html(str):
    """Markup, as opposed to text."""

    __slots__ = ()


Content = str | Iterable["Content"]


def _markup(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else escape(printable(content))
    return "".join(map(_markup, content))


def tag(name: str, *content: Content, **attributes: object) -> Html:
    """A name such as `div.a.b` has classes. An attribute that is False or None is left out."""
    name, *classes = name.split(".")
    given = {"class": " ".join(filter(None, classes)) or None} | attributes
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(printable(str(value)))}"'
        for key, value in given.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>{_markup(content)}</{name}>")


def table(headings: Iterable[str], rows: Iterable[Html]) -> Html:
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings)))
    return tag("div.scroll", tag("table", head, tag("tbody", rows)))


def row(*cells: Content, style: str = "") -> Html:
    return tag(f"tr.{style}", (tag("td", cell) for cell in cells))
