"""Where each parameter lies in the flat float32 weights of DeepSpeed's ranks.

Stages 1 and 2 lay a group's parameters end to end, and cut that row between the ranks. Stage 3
cuts each parameter into equal shares, and every rank lays its own shares end to end.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from math import prod

from checkpoint_doctor.bundles.pieces.gathering import ONE_SAVE, Gathering, not_one_save
from checkpoint_doctor.core.defects import Fault
from checkpoint_doctor.core.dtypes import DTYPES, Kind
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.formats.pickled.recognise import dims_of
from checkpoint_doctor.pickles.nodes import Node, fields_of

# Where an optimizer's file keeps its rank's share of the weights, by the stage of ZeRO.
FLAT_IN_STAGES_1_AND_2 = "optimizer_state_dict/single_partition_of_fp32_groups"
FLAT_IN_STAGE_3 = "optimizer_state_dict/fp32_flat_groups"
_STATE = "optimizer_state_dict"
_SAMPLES = 16
_Shapes = dict[str, Dims]


def is_stage_3(optimizer: Checkpoint) -> bool:
    return FLAT_IN_STAGE_3 in optimizer.groups


def rank_count(optimizer: Checkpoint) -> int:
    stated = optimizer.groups[_STATE].others["partition_count"]
    counts = dims_of(tuple(stated) if isinstance(stated, list) else (stated,))
    if not min(counts):
        raise ValueError("there are no ranks")
    return max(counts)


def _in_group(checkpoint: Checkpoint, group: str) -> dict[str, View]:
    return {tensor.name: tensor.view for tensor in checkpoint.tensors if tensor.group == group}


def _shapes(node: Node) -> _Shapes:
    return {name: dims_of(shape) for name, shape in fields_of(node).items()}


class _Row:
    """Flat tensors, laid end to end."""

    def __init__(self, views: Iterable[View]) -> None:
        self.views = list(views)
        if not all(view.contiguous for view in self.views):
            raise ValueError("a flat tensor has gaps")
        *self.starts, self.size = accumulate((view.numel for view in self.views), initial=0)

    def between(self, start: int, stop: int) -> Iterator[View]:
        for position in range(bisect_right(self.starts, start) - 1, len(self.views)):
            view, begin = self.views[position], self.starts[position]
            first, last = max(start - begin, 0), min(stop - begin, view.numel)
            offset = view.offset_elements + first
            yield view._replace(offset_elements=offset, shape=(max(last - first, 0),), stride=(1,))
            if begin + view.numel >= stop:
                return


def gather(
    gathering: Gathering, models: list[Checkpoint], optimizers: dict[str, Checkpoint]
) -> None:
    """Add the buffers, the frozen parameters, the trained ones, and the names that share them."""
    entries, module = models[0].groups[""].others, _in_group(models[0], "module")
    stated, first = entries["param_shapes"], next(iter(optimizers.values()))
    groups = [_shapes(group) for group in (stated if isinstance(stated, list) else [stated])]
    _add_buffers(gathering, models, entries["buffer_names"])
    fragments = [_in_group(model, "frozen_param_fragments") for model in models]
    for name, shape in _shapes(entries.get("frozen_param_shapes")).items():
        if is_stage_3(first):
            row = _Row(rank[name] for rank in fragments)
            _add(gathering, name, shape, row.between(0, prod(shape)))
        else:
            gathering.add(name, gathering.whole(name, fragments[0][name]))
    flat = FLAT_IN_STAGE_3 if is_stage_3(first) else FLAT_IN_STAGES_1_AND_2
    ranks = [list(_in_group(file, flat).values()) for file in optimizers.values()]
    if is_stage_3(first):
        _add_stage_3(gathering, groups, ranks)
    else:
        paddings = first.groups[_STATE].others.get("param_alignment_paddings")
        pieces = _add_stages_1_and_2(gathering, groups, ranks, paddings)
        _compare_with_the_copy(gathering, pieces, module, dict(zip(optimizers, ranks, strict=True)))
    views = {tensor.key: tensor.view for tensor in gathering.listing.tensors}
    for name, original in fields_of(entries.get("shared_params")).items():
        if original in views and name not in views:
            gathering.listing.add(name, views[original])


def _add_buffers(gathering: Gathering, models: list[Checkpoint], names: Node) -> None:
    from checkpoint_doctor.values.operations import cast

    ranks = [_in_group(model, "module") for model in models]
    buffers = list(filter(set(names).__contains__, ranks[0]))
    gathering.require_equal((name, [rank[name] for rank in ranks]) for name in buffers)
    for name in buffers:
        whole = gathering.whole(name, ranks[0][name])
        is_float = whole.dtype.kind is Kind.FLOAT and whole.dtype is not DTYPES["float32"]
        gathering.add(name, cast.build(whole, dtype="float32") if is_float else whole)


def _add(gathering: Gathering, name: str, shape: Dims, stretches: Iterable[View]) -> None:
    from checkpoint_doctor.values.operations import reshape

    views = list(stretches)
    starts = accumulate((view.numel for view in views), initial=0)
    chunks: dict[Dims, View] = {(0,): views[0]}
    chunks |= {(start,): view for start, view in zip(starts, views, strict=False) if view.numel}
    gathering.add(name, reshape.build(gathering.tiled(name, (prod(shape),), chunks), shape=shape))


def _require_size(wanted: int, held: int) -> None:
    if wanted != held:
        template = "The parameters need {expected:,} values, and the ranks' files hold {found:,}."
        raise not_one_save(template, expected=wanted, found=held)


def _add_stage_3(gathering: Gathering, groups: list[_Shapes], ranks: list[list[View]]) -> None:
    rows, offset = [_Row(views) for views in ranks], 0
    shapes = {name: shape for group in groups for name, shape in group.items()}
    shares = {name: -(-prod(shape) // len(rows)) for name, shape in shapes.items()}
    for row in rows:
        _require_size(sum(shares.values()), row.size)
    for name, shape in shapes.items():
        # The last shares end in padding.
        sizes = (min(shares[name], prod(shape) - r * shares[name]) for r in range(len(rows)))
        pairs = zip(rows, sizes, strict=True)
        _add(
            gathering, name, shape, (v for row, n in pairs for v in row.between(offset, offset + n))
        )
        offset += shares[name]


def _add_stages_1_and_2(
    gathering: Gathering, groups: list[_Shapes], ranks: list[list[View]], paddings: Node
) -> dict[str, list[View]]:
    """Return the stretches that make up each parameter."""
    pieces, alignment = {}, 2 * len(ranks)
    for number, (shapes, *views) in enumerate(zip(groups, *ranks, strict=True)):
        row = _Row(views)
        gaps = [dims_of((gap,))[0] for gap in paddings[number]] if paddings else [0] * len(shapes)
        sizes = (prod(shape) + gap for shape, gap in zip(shapes.values(), gaps, strict=True))
        *starts, size = accumulate(sizes, initial=0)
        _require_size(size + -size % alignment, row.size + -row.size % alignment)
        for (name, shape), start in zip(shapes.items(), starts, strict=True):
            pieces[name] = list(row.between(start, start + prod(shape)))
            _add(gathering, name, shape, pieces[name])
    return pieces


def _compare_with_the_copy(
    gathering: Gathering,
    pieces: dict[str, list[View]],
    module: dict[str, View],
    ranks: dict[str, list[View]],
) -> None:
    """The model's file has the weights too, rounded. That shows a stale rank even under SGD."""
    owners = {view.storage: file for file, views in ranks.items() for view in views}
    largest: dict[str, tuple[View, View, int]] = {}
    for name, views in pieces.items():
        starts = accumulate((view.numel for view in views), initial=0)
        is_whole = name in module and module[name].numel == sum(view.numel for view in views)
        for view, start in zip(views, starts, strict=False) if is_whole else ():
            known = largest.get(file := owners[view.storage])
            if view.numel > (known[0].numel if known else 0) and module[name].readable:
                largest[file] = view, module[name], start
    if stale := [file for file, sample in largest.items() if _differs(*sample)]:
        template = "The weights in {files} are not those in the model's own file."
        gathering.listing.report(
            Fault.SHARD_INDEX, template, ONE_SAVE, (), None, Severity.WARNING, files=stale
        )


def _differs(stretch: View, copy: View, start: int) -> bool:
    import numpy as np

    from checkpoint_doctor.values.arrays import rounding_of
    from checkpoint_doctor.values.expression import picked_numbers, positions_at

    if copy.dtype.kind is not Kind.FLOAT:
        return False
    flat = np.linspace(0, stretch.numel - 1, _SAMPLES).astype(np.int64)
    ours = picked_numbers(stretch, positions_at(flat, stretch.shape))
    theirs = picked_numbers(copy, positions_at(flat + start, copy.shape))
    relative, smallest = rounding_of(copy.dtype)
    # One odd value is damage, which the checksums report.
    return (
        int((~np.isclose(theirs, ours, 2 * relative, smallest, equal_nan=True)).sum())
        > _SAMPLES // 4
    )
