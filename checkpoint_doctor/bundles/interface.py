"""What the module of a kind of folder provides."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.files.place import Place


@dataclass(frozen=True, slots=True)
class Contents:
    """One checkpoint among a folder's files, as far as it can be told without reading weights."""

    # By their paths within the folder.
    parts: Mapping[str, Role]
    # The file that identifies it, such as an index, where the folder's name does not.
    entry: str | None = None
    # Whether it is what opening the folder gives.
    is_default: bool = True
    # Whether a search takes it as one checkpoint, rather than finding its files one by one.
    is_sought: bool = True
    # Whether its shards are known only once it is read.
    is_sharded: bool = False
    # The inner folders that `BundleKind.components` named, once they are read.
    components: Mapping[str, Checkpoint] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class BundleKind:
    name: str
    # Given a folder and the names in it. It is asked about every folder, so it must be cheap.
    find: Callable[[Place, list[str]], Iterable[Contents]]
    # Returns the index of the bundle's tensors. Damage is a defect in it, or a DamageError.
    read: Callable[[Place, Contents], Checkpoint]
    # The inner folders that are checkpoints of their own. They are read first, for `read`.
    components: Callable[[Place, Contents], Mapping[str, Place]] = lambda *_: {}
    # Takes the place of `read` where there is a model, if the files alone do not tell enough.
    read_for_model: Callable[[Place, Contents, ModelIndex], Checkpoint] | None = None
    # Given a file's name, the bundle that it opens even where the folder cannot be listed.
    entered_by: Callable[[str], Contents | None] = lambda _: None
    # Whether `check`, given a file of this name, should look for such a bundle around it.
    may_hold: Callable[[str], bool] = lambda _: False
    # Given one file that was read alone: how it is a piece of such a bundle, if it is one.
    recognise: Callable[[Checkpoint, Place], Piece | None] = lambda *_: None
