"""Looks for the other pieces in a piece's folder. What cannot be read counts as absent."""

from collections.abc import Iterable

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.files.place import Place, is_web
from checkpoint_doctor.formats.detect import read_file

# A damaged count must not start billions of look-ups.
MOST_PIECES = 100_000
_MOST_FAILED_REQUESTS = 8


def names_beside(place: Place) -> list[str]:
    try:
        return place.parent().names()
    except ReadError:
        return [place.name]


def absent_beside(place: Place, names: Iterable[str]) -> tuple[str, ...]:
    if not is_web(place.address):
        listed = set(names_beside(place))
        return tuple(name for name in names if name not in listed)
    # A web server need not list its folders.
    absent: list[str] = []
    for name in names:
        if len(absent) >= _MOST_FAILED_REQUESTS or not _is_present(place.parent().child(name)):
            absent.append(name)
    return tuple(absent)


def read_beside(place: Place, name: str) -> Checkpoint | None:
    try:
        return read_file(place.parent().child(name).open())
    except ReadError:
        return None


def _is_present(place: Place) -> bool:
    try:
        return place.is_present()
    except ReadError:
        return False
