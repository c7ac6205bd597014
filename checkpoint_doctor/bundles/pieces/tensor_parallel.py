"""Plain tensors that were cut between devices. The files do not say along which axis."""

import re
from collections.abc import Iterator
from itertools import accumulate

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.pieces.copies import are_equal
from checkpoint_doctor.bundles.pieces.gathering import ONE_SAVE, Gathering, not_one_save
from checkpoint_doctor.bundles.pieces.siblings import absent_beside, names_beside
from checkpoint_doctor.core import layout
from checkpoint_doctor.core.bundle import Role, settings_in
from checkpoint_doctor.core.defects import Fault, Remedy, damage
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.findings import Severity
from checkpoint_doctor.core.index import Checkpoint, View
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.listing import Listing
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.registry import TENSOR_PARALLEL
from checkpoint_doctor.matching.names import match_names
from checkpoint_doctor.matching.weights import locate_weights

# Meta's Llama releases, and DeepSpeed with model parallelism. A lone number 00 is a whole model.
_RANK_NAME = re.compile(r"(consolidated\.)(\d\d)(\.pth)|(mp_rank_)(\d\d)(_model_states\.pt)")
# The names have two digits.
_MOST_RANKS = 100
_HINT = "Load it with the program that wrote it, on as many ranks, or join it with its converter."
# Meta's releases state the model's width here.
_PARAMS = "params.json"
# In place of an axis: every rank has the whole tensor.
_REPLICA = -1
# A rank's piece of these holds a share of each of several matrices. Megatron's own names for
# attention are not among them, since it orders the whole by heads.
_FUSED = re.compile(
    r"(^|\.)(w?qkv(_proj)?|gate_up(_proj)?|w1[23]|c_attn|in_proj|linear_fc1)[._](weight|bias)$",
    re.IGNORECASE,
)


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if not _RANK_NAME.fullmatch(place.name) or not checkpoint.tensors:
        return None
    names = _names_of_all_ranks(place.name, names_beside(place), checkpoint)
    if len(names) == 1:
        return None
    others = [name for name in names if name != place.name]
    return Piece(
        what=f"one rank's piece of a model that was cut between devices (with {list_text(others)})",
        hint=_HINT,
        absent=absent_beside(place, names),
        counted=bool(_stated_ranks(checkpoint)),
        of_one_rank=True,
    )


def _names_of_all_ranks(name: str, present: list[str], checkpoint: Checkpoint) -> list[str]:
    """Count up to the highest rank that is present, or as far as the piece itself states."""
    start, _, end = filter(None, _RANK_NAME.findall(name)[0])
    names = [f"{start}{rank:02d}{end}" for rank in range(_MOST_RANKS)]
    highest = max((names.index(file) for file in (name, *present) if file in names), default=0)
    return names[: max(_stated_ranks(checkpoint), highest + 1)]


def _stated_ranks(checkpoint: Checkpoint) -> int:
    stated = checkpoint.extras.get("mp_world_size", "")
    return int(stated) if stated.isdecimal() else 0


def find(_: Place, names: list[str]) -> Iterator[Contents]:
    files = [name for name in names if _RANK_NAME.fullmatch(name)]
    kinds = {name.rpartition(".")[2] for name in files}
    if len(files) > 1 and len(kinds) == 1:
        yield Contents(dict.fromkeys(files, Role.PIECE))


def read(folder: Place, contents: Contents, model: ModelIndex | None = None) -> Checkpoint:
    with Gathering(folder, contents, TENSOR_PARALLEL) as gathering:
        pieces = _pieces(gathering, [name for name in contents.parts if _RANK_NAME.fullmatch(name)])
        shapes, width = _whole_shapes(pieces, model), _width(gathering)
        unknown, fused, joined = [], [], dict[tuple[View, ...], View]()
        for name, views in pieces.items():
            if tied := joined.get(tuple(views)):
                gathering.listing.add(name, tied)
                continue
            axis = _axis_for(views, shapes[name]) if name in shapes else None
            axis = _axis_by_width(name, views, width) if axis is None and width else axis
            if axis is not None:
                joined[tuple(views)] = _join(gathering, name, views, axis)
                if axis != _REPLICA and _FUSED.search(name):
                    fused.append(name)
                continue
            unknown.append(name)
            # With a model, a key for each rank would be reported as unexpected.
            for rank, view in enumerate(views[:1] if model else views):
                key = name if model else f"{name}#{rank}"
                gathering.add(key, gathering.whole(key, view))
        if unknown:
            views = pieces[unknown[0]]
            _report_no_axis(gathering.listing, unknown, views, shapes if model else None)
        if fused:
            _report_fused(gathering.listing, fused)
    return gathering.finished()


def _pieces(gathering: Gathering, names: list[str]) -> dict[str, list[View]]:
    files = {name: gathering.piece(name) for name in names}
    gathering.require(_names_of_all_ranks(names[0], names, files[names[0]]), names)
    if len({file.extras.get("global_steps") for file in files.values()}) > 1:
        raise not_one_save("The ranks' files differ in `{key}`.", key="global_steps")
    weights = {name: locate_weights(file, None, None).tensors for name, file in files.items()}
    first = weights[names[0]]
    for name, tensors in weights.items():
        if odd := sorted(tensors.keys() ^ first.keys()):
            template = "{files} hold different tensors, such as {key}."
            hint = f"{ONE_SAVE} Stages of a pipeline are not gathered."
            raise damage(Fault.SHARD_INDEX, template, hint, files=[names[0], name], key=odd[0])
    gathering.listing.storages += [s for file in files.values() for s in file.storages]
    return {key: [rank[key].view for rank in weights.values()] for key in first}


def _whole_shapes(pieces: dict[str, list[View]], model: ModelIndex | None) -> dict[str, Dims]:
    if model is None:
        return {}
    matches = match_names({name: views[0].shape for name, views in pieces.items()}, model)
    wanted = {name: model.tensors.get(match.name) for name, match in matches.items()}
    return {name: t.shape for name, t in wanted.items() if t and t.shape is not None}


def _width(gathering: Gathering) -> int | None:
    if not (params := gathering.folder.child(_PARAMS)).is_present():
        return None
    try:
        width = settings_in(params.open()).get("dim")
        if isinstance(width, int | float) and width > 0 and width % 1 == 0:
            return int(width)
        cause = "`dim` is absent or not a whole number"
    except (TextError, ReadError) as error:
        cause = str(error).rstrip(".")
    gathering.listing.notes.append(f"{_PARAMS} cannot tell the axes: {cause}.")
    return None


def _joined_shape(views: list[View], axis: int) -> Dims | None:
    if len({(len(v.shape), *v.shape[:axis], *v.shape[axis + 1 :]) for v in views}) > 1:
        return None
    return layout.with_value(views[0].shape, axis, sum(view.shape[axis] for view in views))


def _axis_for(views: list[View], shape: Dims) -> int | None:
    if views[0].shape == shape and are_equal(views):
        return _REPLICA
    return next((a for a in range(len(views[0].shape)) if _joined_shape(views, a) == shape), None)


def _axis_by_width(name: str, views: list[View], width: int) -> int | None:
    """Each matrix of a transformer has the model's width on one of its axes."""
    shape = views[0].shape
    if len(shape) < 2:
        # The pieces of a bias that was never trained are equal too.
        may_be_cut = name.endswith("bias") and shape != (width,)
        return _REPLICA if not may_be_cut and are_equal(views) else None
    joined = {axis: _joined_shape(views, axis) for axis in (0, 1) if len(shape) == 2}
    axes = [axis for axis, whole in joined.items() if whole and width in whole]
    return axes[0] if len(axes) == 1 and not are_equal(views) else None


def _join(gathering: Gathering, name: str, views: list[View], axis: int) -> View:
    if axis == _REPLICA:
        return gathering.add(name, gathering.whole(name, views[0]))
    origin, shape = (0,) * len(views[0].shape), _joined_shape(views, axis)
    assert shape is not None
    starts = accumulate((view.shape[axis] for view in views), initial=0)
    chunks = {layout.with_value(origin, axis, s): v for s, v in zip(starts, views, strict=False)}
    return gathering.add(name, gathering.tiled(name, shape, chunks))


def _report_fused(listing: Listing, names: list[str]) -> None:
    template = (
        "By its name, {key} fuses several matrices. Laid end to end, the ranks' pieces would have "
        "the right shape and might have the wrong order."
    )
    hint = "Use the converter of the saving program. `fix --salvage` writes the rest."
    listing.report(Fault.PIECE, template, hint, names, Remedy.SALVAGE, Severity.INFO, key=names[0])


def _report_no_axis(
    listing: Listing, names: list[str], views: list[View], shapes: dict[str, Dims] | None
) -> None:
    """`views` are the pieces of the first name, and `shapes` the model's, if there is one."""
    if shapes is None:
        template = (
            "This model was cut between {ranks} devices, and nothing says along which axis for "
            "{tensors}. Each rank's piece is listed by itself."
        )
        hint = "Give --model, whose shapes tell the axes; `fix` then writes the whole."
        listing.report(
            Fault.PIECE, template, hint, severity=Severity.INFO, ranks=len(views), tensors=names
        )
        return
    key, found, expected = names[0], views[0].shape, shapes.get(names[0])
    if expected is None:
        template = "The model has no {key}, whose first piece is {found}."
    elif expected == found:
        template = "The pieces of {key} have the model's shape, but their values differ."
    else:
        template = "No axis joins the pieces of {key}, such as {found}, to the model's {expected}."
    hint = "Check that this is the model that was saved, and that the last rank's file is here."
    listing.report(Fault.PIECE, template, hint, names, key=key, found=found, expected=expected)


TENSOR_PARALLEL_FOLDER = BundleKind(
    name="tensor-parallel", find=find, read=read, read_for_model=read, recognise=recognise
)
