"""Reads the page on which a web server lists a folder."""

from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def listed_names(page: str, folder_url: str) -> dict[str, bool]:
    """Return the folder's entries, each with whether it is linked as a folder.

    Links that sort the list, lead upwards or leave the server are not entries.
    """
    links, folder = _Links(), urlsplit(folder_url)
    links.feed(page)
    entries: dict[str, bool] = {}
    for link in links.found:
        try:
            target = urlsplit(urljoin(folder_url, link))
        except ValueError:
            continue
        path, top = unquote(target.path), unquote(folder.path)
        if target.netloc == folder.netloc and path.startswith(top):
            name, slash, _ = path.removeprefix(top).partition("/")
            if name not in ("", ".", ".."):
                entries[name] = entries.get(name, False) or bool(slash)
    return entries
