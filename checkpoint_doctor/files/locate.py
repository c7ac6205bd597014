"""Turns what a user typed into a place."""

import os
import re

from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.files.credentials import label_for
from checkpoint_doctor.files.local import LocalPlace
from checkpoint_doctor.files.place import Place, is_url

PathArgument = str | os.PathLike[str]


def path_text(path: PathArgument) -> str:
    """A file URL is made a path, so that it gets every guard that a local file has."""
    text = os.fspath(path)
    if not text.startswith(("file://", "local://")):
        return text
    from urllib.parse import unquote

    text = text.partition("://")[2]
    if os.name == "nt" and re.match("/[A-Za-z]:", text):
        text = text[1:]
    # A URL spells a space as %20, but a name may hold those very characters.
    for part in (str, os.path.dirname):
        for spelling in (text, unquote(text)):
            if os.path.lexists(part(spelling)):
                return spelling
    return text


def locate(path: PathArgument) -> Place:
    text = path_text(path)
    if not is_url(text):
        return LocalPlace(text)
    from checkpoint_doctor.files.remote import RemotePlace

    place = RemotePlace(text)
    # fsspec remembers listings for the life of the process, and the files may have changed.
    place.system.invalidate_cache()
    return place


def locate_existing(path: PathArgument) -> Place:
    place = locate(path)
    if not place.exists():
        raise ReadError(f"{label_for(place.label)}: no such file or folder. Check the path.")
    return place
