"""DeepSpeed ZeRO: what one rank's files are, and how a folder of them is gathered."""

import re
from collections.abc import Iterator

from checkpoint_doctor.bundles.interface import BundleKind, Contents
from checkpoint_doctor.bundles.model_files import companions
from checkpoint_doctor.bundles.pieces import zero_layout
from checkpoint_doctor.bundles.pieces.gathering import FETCH_THE_REST, Gathering, not_one_save
from checkpoint_doctor.bundles.pieces.siblings import MOST_PIECES, absent_beside
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.defects import Fault, damage
from checkpoint_doctor.core.errors import ReadError
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.jsontext import decode_text
from checkpoint_doctor.core.pieces import Piece
from checkpoint_doctor.core.text import count_text, natural_order, shorten
from checkpoint_doctor.files.place import Place, escapes_folder
from checkpoint_doctor.formats.registry import ZERO
from checkpoint_doctor.matching.optimizer_steps import steps_taken

_NAME = re.compile(r"(?P<kind>.*zero_pp_rank_)(?P<rank>\d+)_(?P<end>(?P<mp>mp_rank_\d+)_.*)")
_FLAT_WEIGHTS = (zero_layout.FLAT_IN_STAGES_1_AND_2, zero_layout.FLAT_IN_STAGE_3)
_OWN_GLOBALS = frozenset(
    {
        "deepspeed.runtime.fp16.loss_scaler.LossScaler",
        "deepspeed.runtime.fp16.loss_scaler.DynamicLossScaler",
        "deepspeed.runtime.zero.config.ZeroStageEnum",
        "deepspeed.utils.tensor_fragment.fragment_address",
    }
)
_HINT = "Run zero_to_fp32.py, which DeepSpeed puts in the checkpoint's folder, to get the weights."
_LATEST = "latest"
_OPTIMIZER = re.compile(r"(bf16_)?zero_pp_rank_\d+_mp_rank_00_optim_states\.pt")
_MODEL = re.compile(r"(zero_pp_rank_\d+_)?mp_rank_00_model_states\.pt")
_ANY = re.compile(r".*_(model|optim)_states\.pt|layer_\d+-model_(\d+-model_)?states\.pt")
_USUAL_TAG = re.compile(r"global_step\d+|pytorch_model")


def recognise(checkpoint: Checkpoint, place: Place) -> Piece | None:
    if "optimizer_state_dict" in checkpoint.groups and any(
        group in checkpoint.groups for group in _FLAT_WEIGHTS
    ):
        what = "optimizer state and flattened weights"
        count = "optimizer_state_dict/partition_count"
        keys = [tensor.key for tensor in checkpoint.tensors if tensor.group in _FLAT_WEIGHTS]
        partners = ("{mp}_model_states.pt", "zero_pp_rank_{rank}_{mp}_model_states.pt")
    elif "param_shapes" in checkpoint.extras and (keys := _emptied_parameters(checkpoint)):
        what, count = "model state, whose weights are empty", "dp_world_size"
        optimizer = "zero_pp_rank_{rank}_{mp}_optim_states.pt"
        partners = (optimizer, f"bf16_{optimizer}")
    else:
        return None
    # One count for each group of parameters; those of experts are smaller.
    ranks = max(map(int, re.findall(r"\d{1,9}", checkpoint.extras.get(count, ""))), default=0)
    return Piece(
        what=f"one DeepSpeed ZeRO rank's {what}" + (f" (there are {ranks})" if ranks > 1 else ""),
        hint=_HINT,
        absent=_absent(place, min(ranks, MOST_PIECES), partners),
        counted=bool(ranks),
        of_one_rank=True,
        keys=tuple(keys),
        own_globals=_OWN_GLOBALS,
    )


def _emptied_parameters(checkpoint: Checkpoint) -> list[str]:
    """ZeRO-3 keeps the values in the optimizer's files. Elsewhere a lone empty tensor is usual."""
    module = [tensor for tensor in checkpoint.tensors if tensor.group == "module"]
    empty = [tensor.key for tensor in module if tensor.view.shape == (0,)]
    return empty if any(key.endswith("weight") for key in empty) else []


def _absent(place: Place, ranks: int, partners: tuple[str, str]) -> tuple[str, ...]:
    """Each rank needs one of the two `partners` as well."""
    named = _NAME.fullmatch(place.name)
    if named is None:
        return ("the other files of its step, which go by this one's original name",)
    absent = absent_beside(place, (f"{named['kind']}{r}_{named['end']}" for r in range(ranks)))
    either = [name.format(**named.groupdict()) for name in partners]
    lacks_both = len(absent_beside(place, either)) == len(either)
    return (*absent, *([" or ".join(either)] if lacks_both else []))


def _parts(names: list[str]) -> dict[str, Role]:
    """Pipeline stages, tensor parallelism and experts add files, and are not gathered."""
    parts = {name: Role.PIECE for name in names if _MODEL.fullmatch(name)}
    parts |= {name: Role.OPTIMIZER for name in names if _OPTIMIZER.fullmatch(name)}
    has_others = any(_ANY.fullmatch(name) and name not in parts for name in names)
    return {} if has_others or not any("zero_pp_rank" in name for name in parts) else parts


def find_step(_: Place, names: list[str]) -> Iterator[Contents]:
    if parts := _parts(names):
        yield Contents(parts)


def _tag(folder: Place, names: list[str]) -> str | None:
    """Return the folder that DeepSpeed would load. Accelerate names it without `latest`."""
    if _LATEST in names and not folder.child(_LATEST).is_folder():
        return decode_text(folder.child(_LATEST).open().read(0, 1024), "replace").strip()
    usual = [name for name in names if _USUAL_TAG.fullmatch(name)]
    return usual[0] if len(usual) == 1 else None


def _parts_under(folder: Place, tag: str) -> dict[str, Role] | None:
    if escapes_folder(tag) or not folder.child(tag).is_folder():
        return None
    return {f"{tag}/{name}": role for name, role in _parts(folder.child(tag).names()).items()}


def find_run(folder: Place, names: list[str]) -> Iterator[Contents]:
    try:
        tag = _tag(folder, names)
        parts = None if tag is None else _parts_under(folder, tag)
    except ReadError:
        return
    is_deepspeeds = "zero_to_fp32.py" in names or _USUAL_TAG.fullmatch(tag or "")
    if parts or (parts is None and _LATEST in names and is_deepspeeds):
        yield Contents((parts or {}) | companions(names))


def read_run(folder: Place, contents: Contents) -> Checkpoint:
    tag = _tag(folder, folder.names()) or ""
    if any(name.startswith(f"{tag}/") for name in contents.parts):
        return read_step(folder, contents)
    with Gathering(folder, contents, ZERO) as gathering:
        template = '`latest` names "{tag}", which is not a folder here, so nothing can be loaded.'
        hint = "Write the name of a step's folder into `latest`, or give that folder itself."
        raise damage(Fault.SHARD_INDEX, template, hint, tag=shorten(tag, 200))
    return gathering.finished()


def read_step(folder: Place, contents: Contents) -> Checkpoint:
    with Gathering(folder, contents, ZERO, _OWN_GLOBALS) as gathering:
        models, optimizers = _ranks(gathering, contents)
        _require_one_step({n: file.extras.get("global_steps") for n, file in models.items()})
        _require_one_step({name: steps_taken(file) for name, file in optimizers.items()})
        zero_layout.gather(gathering, list(models.values()), optimizers)
        step = next(iter(models.values())).extras.get("global_steps")
        gathering.listing.notes.append(
            f"These are the weights of {count_text(len(optimizers), 'rank')}"
            f"{f' at step {step}' if step else ''}, as zero_to_fp32.py would gather them."
        )
    return gathering.finished()


def _ranks(
    gathering: Gathering, contents: Contents
) -> tuple[dict[str, Checkpoint], dict[str, Checkpoint]]:
    """Read every rank's files of the model's state and of the optimizer's, in order."""
    roles = (Role.PIECE, Role.OPTIMIZER)
    names = sorted((n for n, role in contents.parts.items() if role in roles), key=natural_order)
    held = [name for name in names if _OPTIMIZER.fullmatch(name.rpartition("/")[2])]
    if not held:
        template = "No rank's optim_states.pt is here. Under ZeRO-3, they hold the weights."
        raise damage(Fault.SHARD_INDEX, template, FETCH_THE_REST)
    first = gathering.piece(held[0], is_side_file=True)
    count = min(zero_layout.rank_count(first), MOST_PIECES)
    start, inner = held[0].rpartition("zero_pp_rank_")[0], "".join(held[0].rpartition("/")[:2])
    optimizers = [f"{start}zero_pp_rank_{r}_mp_rank_00_optim_states.pt" for r in range(count)]
    models = [f"{inner}mp_rank_00_model_states.pt"]
    if zero_layout.is_stage_3(first):
        models = [f"{inner}zero_pp_rank_{r}_mp_rank_00_model_states.pt" for r in range(count)]
    gathering.require([*optimizers, *models], names)
    if surplus := sorted(set(held) - set(optimizers)):
        template = "The count of ranks is {ranks}, but the folder also has {surplus}."
        raise not_one_save(template, ranks=count, surplus=surplus)
    return (
        {name: gathering.piece(name) for name in models},
        {n: first if n == held[0] else gathering.piece(n, is_side_file=True) for n in optimizers},
    )


def _require_one_step(steps: dict[str, str | None] | dict[str, int | None]) -> None:
    examples = {step: name for name, step in reversed(steps.items()) if step is not None}
    if len(examples) > 1:
        template = "{files} are from different steps: {steps}."
        raise not_one_save(template, files=list(examples.values()), steps=list(examples))


ZERO_STEP = BundleKind(name="zero", find=find_step, read=read_step, recognise=recognise)
ZERO_RUN = BundleKind(name="zero-run", find=find_run, read=read_run)
