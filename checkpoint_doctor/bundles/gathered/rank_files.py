"""One torch.save of DTensors or ShardedTensors from each rank, as FSDP leaves them."""

import re
from collections.abc import Iterator

from checkpoint_doctor.bundles.gathered.copies import differing
from checkpoint_doctor.bundles.gathered.gathering import (
    FETCH_THE_REST,
    ONE_SAVE,
    Gathering,
    incomplete,
)
from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pieces.distributed_tensors import (
    OWN_GLOBALS,
    shares_in,
    widest_share,
)
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Defect, Fault
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, Tensor, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.detect import read_file
from checkpoint_doctor.formats.pickled.document import enter_pickle
from checkpoint_doctor.formats.pickled.dtensors import chunks_of
from checkpoint_doctor.formats.pickled.slots import Slot
from checkpoint_doctor.formats.pickled.tensor_nodes import plain_tensor
from checkpoint_doctor.formats.registry import DTENSOR_FILES
from checkpoint_doctor.formats.torch_zip import TORCH_ZIP
from checkpoint_doctor.pickles.nodes import Node, Pickle
from checkpoint_doctor.pickles.substitute import substituted

# Each series that is tried costs the reading of an index.
_MOST_SERIES = 8
_STEPS = ("step", "global_step", "epoch", "iteration")
# File names by the number in them.
_Series = dict[int, str]


def _series_in(names: list[str]) -> list[_Series]:
    """Programs name these files freely, so each number in a name may be the rank's."""
    found: dict[tuple[str, str], _Series] = {}
    for name in (name for name in names if name.endswith(TORCH_ZIP.suffixes)):
        for number in re.finditer("[0-9]{1,9}", name):
            around = name[: number.start()], name[number.end() :]
            found.setdefault(around, {})[int(number[0])] = name
    return [dict(sorted(series.items())) for series in found.values() if len(series) > 1]


def _counts_ranks(folder: Place, series: _Series) -> bool:
    """The number may also be an epoch's."""
    for number, name in list(series.items())[:2]:
        try:
            place = folder.child(name)
            share = None if place.is_folder() else widest_share(shares_in(read_file(place.open())))
        except ReadError:
            return False
        if share is None or share.rank != number:
            return False
    return True


def find(folder: Place, names: list[str]) -> Iterator[Contents]:
    tried = _series_in(names)
    sets = [s for s in tried if _counts_ranks(folder, s)] if len(tried) <= _MOST_SERIES else []
    optimizers = [series for series in sets if "optim" in min(series.values())]
    if len(sets) == len(optimizers) + 1:
        roles = ((s, Role.OPTIMIZER if s in optimizers else Role.PIECE) for s in sets)
        yield Contents({name: role for series, role in roles for name in series.values()})


def read(folder: Place, contents: Contents) -> Checkpoint:
    with Gathering(folder, contents, DTENSOR_FILES, OWN_GLOBALS) as gathering:
        names = [name for name, role in contents.parts.items() if role is Role.PIECE]
        files = {name: gathering.piece(name) for name in names}
        _require_one_save(gathering, files, contents)
        first = files[names[0]]
        tensors = [{tensor.key: tensor for tensor in file.tensors} for file in files.values()]
        wholes: dict[int, Node] = {}
        made: dict[tuple[tuple[Dims, View], ...], View] = {}
        for tensor, share in shares_in(first).items():
            saved = _chunks(tensor.key, [own[tensor.key] for own in tensors])
            chunks = gathering.placed(tensor.key, saved)
            # Tied keys have the same chunks, and stay tied.
            if (outline := tuple(chunks.items())) not in made:
                whole = gathering.tiled(tensor.key, share.whole_shape, chunks)
                made[outline] = gathering.stored(tensor.key, whole)
            assert isinstance(tensor.handle, Slot)
            wholes[id(tensor.handle.node)] = plain_tensor(made[outline])
        _compare_the_rest(gathering, first, tensors)
        assert isinstance(first.document, Pickle)
        root, named = substituted(first.document.root, lambda node: wholes.get(id(node), node))
        enter_pickle(gathering.listing, Pickle(root, globals=named))
        gathering.listing.storages += [s for file in files.values() for s in file.storages]
    return gathering.finished()


def _require_one_save(
    gathering: Gathering, files: dict[str, Checkpoint], contents: Contents
) -> None:
    shares = [widest_share(shares_in(file)) for file in files.values()]
    counts = {len(share.ranks) if share else 0 for share in shares}
    ranks = [f"rank {share.rank}'s" for share in shares if share]
    if len(counts) > 1 or len(set(ranks)) < len(files):
        raise incomplete(f"{list_text(files)} were not saved by one set of ranks.", ONE_SAVE)
    count = max(counts)
    wanted = (f"rank {rank}'s" for rank in range(count))
    gathering.require(wanted, ranks, f"the files that {count} ranks saved")
    optimizers = [n for n, role in contents.parts.items() if role is Role.OPTIMIZER]
    if any(len(series) < count for series in _series_in(optimizers)):
        message = f"{count} ranks saved this, and not all have their optimizer's file here."
        gathering.listing.defects.append(
            Defect(Fault.SHARD_INDEX, message, FETCH_THE_REST, (), None)
        )
    for key in _STEPS:
        if len({file.extras.get(key) for file in files.values()}) > 1:
            raise incomplete(f"The ranks' files differ in `{key}`.", ONE_SAVE)
    if len({frozenset(t.key for t in shares_in(file)) for file in files.values()}) > 1:
        raise incomplete("The ranks' files hold different tensors.", ONE_SAVE)


def _compare_the_rest(
    gathering: Gathering, first: Checkpoint, ranks: list[dict[str, Tensor]]
) -> None:
    """The output has the first rank's plain tensors, and must lose none of the other ranks'."""
    shares = shares_in(first)
    cut, with_weights = {tensor.key for tensor in shares}, {tensor.group for tensor in shares}
    plain = {key: t for own in reversed(ranks) for key, t in own.items() if key not in cut}
    # A rank's own loss beside the weights is no fault of the folder, but would be lost too.
    for severity in (Severity.ERROR, Severity.INFO):
        is_weight = severity is Severity.ERROR
        keys = [key for key, t in plain.items() if (t.group in with_weights) == is_weight]
        if absent := [key for key in keys if key not in ranks[0]]:
            gathering.listing.defects.append(differing(absent, severity))
        copies = ((k, [own[k] for own in ranks if k in own]) for k in keys if k in ranks[0])
        gathering.require_equal(
            (
                (key, list(views))
                for key, own in copies
                for views in zip(*(t.parts or (t.view,) for t in own), strict=True)
                if any(view.storage for view in views)
            ),
            severity,
        )


def _chunks(key: str, tensors: list[Tensor]) -> list[tuple[Dims, View]]:
    chunks = []
    for tensor in tensors:
        own = chunks_of(tensor)
        if own is None:
            raise incomplete(
                f"{key} is a partial sum, or is cut in a way that is not gathered.",
                "Load the pieces on as many ranks, and save `full_tensor()` of each.",
            )
        chunks += own
    return chunks


RANK_FILES = BundleKind(name="rank-files", find=find, read=read)
