"""A torch archive that someone unzipped."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.bounds import check_bounds
from checkpoint_doctor.formats.loose_records import read_records

_DEEPEST = 16


def _is_unzipped(names: list[str]) -> bool:
    # Any project may have a data.pkl beside a data folder.
    visible = {name for name in names if not name.startswith(".")}
    marked = not visible.isdisjoint(("version", "byteorder", "constants.pkl"))
    return "data.pkl" in visible and (marked or visible == {"data.pkl", "data"})


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    if _is_unzipped(names):
        yield Contents(dict.fromkeys(names, Role.WEIGHTS))
    # Unzipping adds a level. A search comes to the inner folder by itself.
    elif len(names) == 1 and _holds_records(folder.child(names[0])):
        yield Contents({names[0]: Role.WEIGHTS}, names[0], is_sought=False)


def _holds_records(place: Place) -> bool:
    try:
        return place.is_folder() and _is_unzipped(place.names())
    except ReadError:
        return False


def read(folder: Place, contents: Contents) -> Checkpoint:
    files = {}
    pending = [("archive", folder.child(contents.entry) if contents.entry else folder)]
    while pending:
        name, place = pending.pop()
        if not place.is_folder():
            files[name] = place.open()
        elif name.count("/") < _DEEPEST:
            pending += [(f"{name}/{child}", place.child(child)) for child in place.names()]
    listing = read_records(files)
    check_bounds(listing)
    return listing.finished()


UNZIPPED = BundleKind(name="unzipped", find=find, read=read)
