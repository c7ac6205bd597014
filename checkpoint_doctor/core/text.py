"""Words and numbers for people."""

import re
from collections.abc import Iterable, Sequence


def size_text(size_bytes: int) -> str:
    if size_bytes < 1024:
        return f"{size_bytes} B"
    for power, unit in enumerate(("KiB", "MiB", "GiB", "TiB", "PiB", "EiB"), start=1):
        if size_bytes < 1024 ** (power + 1):
            return f"{size_bytes / 1024**power:.1f} {unit}"
    return "over 1024 EiB"


def dims_text(dims: Sequence[int]) -> str:
    return f"[{', '.join(map(str, dims))}]"


def count_text(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent_text(share: float) -> str:
    if 0 < share < 0.0001 or 0.995 <= share < 1:
        return "under 0.01%" if share < 0.5 else "over 99%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def cosine_text(cosine: float | None) -> str:
    return "" if cosine is None else f"{cosine:.6f}"


def closeness_text(error: float, cosine: float | None, top_agreement: float | None = None) -> str:
    figures = [f"relative error {error:.3g}"]
    if cosine is not None:
        figures.append(f"cosine {cosine_text(cosine)}")
    if top_agreement is not None:
        figures.append(f"same top class in {100 * top_agreement:.4g}%")
    return ", ".join(figures)


def list_text(items: Iterable[str], most: int = 4) -> str:
    """Write `a, b and c`, or `a, b and 7 more`."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def natural_order(path: str) -> tuple[list[list[str | int]], str]:
    """A sorting key that puts `step70` before `step100`, and keeps a folder's files together."""
    parts = (re.split(r"([0-9]{1,30})", part) for part in re.split(r"[/\\]", path))
    return [[int(run) if n % 2 else run for n, run in enumerate(runs)] for runs in parts], path


def in_part(part: str, message: str) -> str:
    """Start a message with the shard or side file that it is about, if there is one."""
    return f"{part}: {message}" if part else message


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and anything else that is not plain text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_unicode(text: str) -> bool:
    """Tell whether text can be written as UTF-8. A pickle's or a zip's names need not be."""
    return text == text.encode(errors="replace").decode()


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ` Did you mean ...?` for a near miss, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def parse_size(text: str) -> int | None:
    """Read `5GB` in powers of 1000, `5GiB` in powers of 1024, and a bare number as bytes."""
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([KMGT])(I?))?B?", text.strip().upper())
    if found is None:
        return None
    power = " KMGT".index(found[2] or " ")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power) or None
