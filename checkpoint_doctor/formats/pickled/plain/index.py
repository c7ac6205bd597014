"""The index that a checkpoint has once its harmless objects are plain data."""

from dataclasses import replace

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.formats.pickled.document import NUMPY_NOTE, enter_pickle, indexed_anew
from checkpoint_doctor.formats.pickled.plain.graph import Plain, make_plain
from checkpoint_doctor.formats.pickled.safe_load import Needs, needs_of
from checkpoint_doctor.formats.pickled.storages import has_storage_class
from checkpoint_doctor.pickles.nodes import Pickle

# The others have loaders of their own, which expect their own objects.
_FORMATS = ("torch-zip", "torch-legacy", "torch-tar", "pickle")


def _plain_graph(checkpoint: Checkpoint) -> tuple[Pickle, Plain, Needs] | None:
    """Return None if nothing would change."""
    pickle = checkpoint.document
    if checkpoint.format not in _FORMATS or not isinstance(pickle, Pickle):
        return None
    is_legacy = checkpoint.format == "torch-legacy"
    plain = make_plain(pickle, lambda dtype: not is_legacy or has_storage_class(dtype))
    return (pickle, plain, needs_of(plain.root, pickle.effects)) if plain.changed else None


def _lost_keys(checkpoint: Checkpoint, needs: Needs) -> list[str]:
    """A tensor can sit in what an object's plain form leaves out, such as a config's parent."""
    return [t.key for t in checkpoint.tensors if not needs.storages.issuperset(t.storages())]


def opens_once_plain(checkpoint: Checkpoint) -> bool:
    """Tell whether a default `torch.load` would open the result."""
    found = _plain_graph(checkpoint)
    return found is not None and found[2].opens_by_default and not _lost_keys(checkpoint, found[2])


def made_plain(checkpoint: Checkpoint) -> tuple[Checkpoint, dict[str, int]]:
    """Return the new index, and how many objects of each kind became plain data."""
    found = _plain_graph(checkpoint)
    if found is None:
        return checkpoint, {}
    old, plain, needs = found
    if lost := _lost_keys(checkpoint, needs):
        raise DoctorError(
            f"{checkpoint.path}: --plain would lose {list_text(lost)}, for which plain data has no "
            "place. Nothing was written. Use --extract, or repair the file without --plain."
        )
    pickle = Pickle(plain.root, globals=needs.globals, effects=old.effects)
    if not needs.opens_by_default:
        pickle.protocol, pickle.unusual_opcodes = old.protocol, old.unusual_opcodes
        pickle.has_raw_strings = needs.has_raw_strings
    extras = {k: text for k, text in checkpoint.extras.items() if k in checkpoint.attachments}
    listing = Listing(checkpoint.format, extras=extras)
    enter_pickle(listing, pickle)
    if checkpoint.folder is not None:
        for tensor in listing.tensors:
            tensor.shard = next(iter(checkpoint.folder.shards))
    return replace(
        indexed_anew(checkpoint, listing),
        storages=[*checkpoint.storages, *plain.storages],
        notes=[note for note in checkpoint.notes if note != NUMPY_NOTE] + listing.notes,
        defects=[*checkpoint.defects, *listing.defects],
    ), dict(plain.changed.most_common())
