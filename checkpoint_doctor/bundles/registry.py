"""Every kind of folder. To add one, write its module and list it here."""

from collections.abc import Iterator

from checkpoint_doctor.bundles.distributed import DISTRIBUTED_FOLDER
from checkpoint_doctor.bundles.indexed_shards import INDEXED_SHARDS
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.misnamed_weights import MISNAMED_WEIGHTS
from checkpoint_doctor.bundles.single_file import SINGLE_FILE
from checkpoint_doctor.bundles.unindexed_shards import UNINDEXED_SHARDS
from checkpoint_doctor.bundles.unzipped import UNZIPPED
from checkpoint_doctor.files.place import Place

# A folder opens as the first of these that finds it, so the most particular come first.
KINDS: list[BundleKind] = [
    UNZIPPED,
    DISTRIBUTED_FOLDER,
    MISNAMED_WEIGHTS,
    INDEXED_SHARDS,
    UNINDEXED_SHARDS,
    SINGLE_FILE,
]


def bundles_in(folder: Place, names: list[str]) -> Iterator[tuple[BundleKind, Contents]]:
    return ((kind, contents) for kind in KINDS for contents in kind.find(folder, names))


def bundle_entered_by(name: str) -> tuple[BundleKind, Contents] | None:
    return next(((kind, found) for kind in KINDS if (found := kind.entered_by(name))), None)


def may_be_in_a_bundle(name: str) -> bool:
    return any(kind.may_hold(name) for kind in KINDS)
