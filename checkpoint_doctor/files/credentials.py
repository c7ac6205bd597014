"""Keeps a URL's password, token or signature out of everything that is shown."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

# The second form is a password with an unescaped `/`, `?` or `#`: what follows `:` is not a port.
_USER_INFO = r"(?<=://)(?:[^/?#{0}]*|[^/?#:\[{0}]*:(?!:|\d*(?:[/?#{0}]|$))[^@{0}]*)@"
_USER_INFO_OF_URL = re.compile(_USER_INFO.format(""))
_USER_INFO_IN_TEXT = re.compile(_USER_INFO.format(r"\s"))
# A query may hold quotes, so it runs to the next space. The punctuation that ends it is put back.
_QUERY_IN_TEXT = re.compile(
    r"""(?:(://[^\s?#]*)[?#]|\?(?=[\w%-]+=))\S*?(['"][,.:;)\]}]*|[,.:;]?)(?=\s|$)"""
)
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
# A shorter value in a query is a version or a switch, and would blot out ordinary numbers.
_SHORTEST_SECRET = 4


def label_for(path: str) -> str:
    """Return one path or URL as it may be shown. Unlike one within a text, it may hold spaces."""
    return _split(path)[0]


def without_credentials(text: str, urls: Iterable[str] = ()) -> str:
    """Remove user names, passwords and queries from every URL in the text.

    The secrets of `urls` also go where they stand alone, as in a server's answer.
    """
    secrets = sorted({secret for url in urls for secret in _secrets(url)}, key=len, reverse=True)
    if secrets:
        text = re.sub("|".join(map(_any_spelling, secrets)), "***", text)
        # A quotation that is cut short may end inside a secret.
        text = re.sub(r"""(?<![^\s"])[^\s"]+(?=\.\.\.)""", "", text)
    return _QUERY_IN_TEXT.sub(r"\1\2", _USER_INFO_IN_TEXT.sub("", text))


def _split(path: str) -> tuple[str, list[str], str]:
    """Return a URL's label, its `user:password` parts and its query."""
    if "://" not in path:
        return path, [], ""
    logins = [found[:-1] for found in _USER_INFO_OF_URL.findall(path)]
    # In an object store, `#` is part of a name.
    marks = "[?#]" if re.search(r"(?i)\bhttps?://", path) else r"\?"
    label, *query = re.split(marks, _USER_INFO_OF_URL.sub("", path), maxsplit=1)
    return label, logins, "".join(query)


def _secrets(url: str) -> set[str]:
    from base64 import b64encode

    label, logins, query = _split(url)
    values = [field.split("=", 1)[-1] for field in re.split("[&#]", query)]
    found = {query, *values}
    for login in logins:
        header = b64encode(unquote(login).encode(errors="replace")).decode().rstrip("=")
        found |= {login, header, *re.split("[:/?#]", login), login.partition(":")[2]}
    found |= {word for secret in found for word in unquote(secret).split()}
    return {unquote(s) for s in found if len(s) >= _SHORTEST_SECRET and s not in label}


def _any_spelling(secret: str) -> str:
    """Match text that a URL, JSON, HTML or Python's repr may have escaped."""
    parts = []
    for character in secret:
        if character.isascii() and character.isalnum():
            parts.append(character)
            continue
        code = ord(character)
        encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
        entity = _ENTITIES.get(character, f"#{code}")
        escaped = rf"{encoded}|\\+u{code:04x}|&(?:{entity}|#0*{code}|#x0*{code:x});"
        literal = "[ +]" if character in " +" else re.escape(character)
        parts.append(rf"(?:(?i:{escaped})|\\{{0,3}}{literal})")
    return "".join(parts)
