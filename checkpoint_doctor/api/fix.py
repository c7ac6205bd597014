"""Repairs and converts a checkpoint."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace

from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import ModelArguments, Names, as_tuple
from checkpoint_doctor.core.dtypes import DType, dtype_named
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import reaches
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.files import Report
from checkpoint_doctor.core.text import list_text, parse_size
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.diagnosis.examine import Examiner
from checkpoint_doctor.diagnosis.prescribe import RefusedError
from checkpoint_doctor.diagnosis.treat import treat
from checkpoint_doctor.files.locate import PathArgument, locate_existing, path_text
from checkpoint_doctor.files.side_output import refuse_inputs
from checkpoint_doctor.formats.naming import target_format
from checkpoint_doctor.model.opening import open_model
from checkpoint_doctor.model.spec import files_named
from checkpoint_doctor.output.destination import Destination
from checkpoint_doctor.repair.request import Request
from checkpoint_doctor.values.devices import engine_for

_CAST_TARGETS = (
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
)
_DEVICE_TAG = re.compile(r"cpu|(cuda|mps|xpu|hpu|npu|mtia|xla)(:\d+)?")


def fix(
    path: PathArgument,
    out: PathArgument | None = None,
    *,
    in_place: bool = False,
    dry_run: bool = False,
    backup: bool = False,
    force: bool = False,
    model: PathArgument | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: PathArgument | None = None,
    from_model: PathArgument | None = None,
    from_model_args: ModelArguments = None,
    input: Names = (),
    trust_remote_code: bool = False,
    key: str | None = None,
    unsafe: bool = False,
    salvage: bool = False,
    plain: bool = False,
    extract: bool = False,
    to: str | None = None,
    dtype: str | None = None,
    rename: Mapping[str, str] | Names = (),
    drop: Names = (),
    map_location: str | None = None,
    max_shard_size: int | str | None = None,
    base: PathArgument | None = None,
    recipe: PathArgument | None = None,
    save_recipe: PathArgument | None = None,
    device: str = "cpu",
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Report:
    """Write a repaired copy of a checkpoint, and prove it before it gets its name.

    The report's findings are those that remain. DoctorError means that nothing was written.
    """
    if (out is not None and in_place) or (out is None and not in_place and not dry_run):
        raise DoctorError(
            "Say where the result goes, with one of --out PATH, --in-place and --dry-run."
        )
    if backup and not in_place:
        raise DoctorError("--backup goes with --in-place; --out leaves the input as it is.")
    if base is not None and (in_place or save_recipe is not None):
        raise DoctorError(
            "--base writes a new model from two inputs, so it goes with neither --in-place nor "
            "--save-recipe. Use --out."
        )
    if base is not None and from_model is not None:
        raise DoctorError("--base and --from-model do not go together. Merge first, then port.")
    if from_model_args and from_model is None:
        raise DoctorError("--from-model-args needs --from-model.")
    configuration = config_for(locals())
    request = Request(
        accepts=Cost.LOSS if unsafe else Cost.NOTHING,
        salvage=salvage,
        plain=plain,
        extract=extract,
        to=to and target_format(to),
        dtype=_cast_target(dtype),
        renames=_renames(rename),
        drops=as_tuple(drop),
        map_location=_device_tag(map_location),
        device=device,
        shard_bytes=_shard_bytes(max_shard_size),
    )
    inputs = [path_text(file) for file in (recipe, config) if file is not None]
    inputs += [*files_named(model, model_args), *files_named(from_model, from_model_args)]
    refuse_inputs("--out", out, inputs)
    refuse_inputs("--save-recipe", save_recipe, inputs)
    recipe_file = None
    if save_recipe is not None:
        from checkpoint_doctor.repair.recipes.save import RecipeFile

        recipe_file = RecipeFile(path_text(save_recipe), force)
        recipe_file.checked(path_text(file) for file in (path, out) if file is not None)
    may_lose = unsafe or backup or not in_place
    with ExitStack() as stack, collector_paused():
        place = stack.enter_context(locate_existing(path))
        options = configuration.options_for(place.label)
        options = replace(options, only=(), resume=False)
        if recipe is not None:
            has_model = bool(options.model)
            request = _with_recipe(request, path_text(recipe), has_model, may_lose=may_lose)
        destination = None
        if out is not None or in_place:
            where = path_text(path if out is None else out)
            destination = Destination(path=where, in_place=in_place, force=force, backup=backup)
            destination.check(path_text(path))
        examiner = Examiner(
            options, stack.enter_context(open_model(options.model)) if options.model else None
        )
        porter = None
        if from_model is not None:
            from checkpoint_doctor.diagnosis.port import open_porter

            old = path_text(from_model), from_model_args
            opened = open_porter(
                examiner, *old, may_drop=may_lose, device=device, progress=progress
            )
            porter = stack.enter_context(opened)
        elif options.model:
            from checkpoint_doctor.diagnosis.arguments import with_argument_search

            examiner = with_argument_search(examiner, progress, explain=not unsafe)
        engine = engine_for(device, jobs)
        try:
            merger = None
            if base is not None:
                from checkpoint_doctor.diagnosis.merging import open_merger

                adapter, place = place, stack.enter_context(locate_existing(base))
                merger = stack.enter_context(
                    open_merger(place, adapter, destination, options, engine)
                )
            report = treat(
                place,
                destination,
                request,
                dry_run=dry_run,
                examiner=examiner,
                engine=engine,
                progress=progress,
                stack=stack,
                porter=porter,
                merger=merger,
                recipe_file=recipe_file,
            )
        except RefusedError as refusal:
            report = refusal.report
            if not any(
                reaches(finding.severity, configuration.fail_on) for finding in report.findings
            ):
                # Whatever --fail-on says, a script must not go on without its output.
                causes = " ".join(finding.message for finding in report.findings)
                raise DoctorError(f"{report.path}: nothing was written. {causes}") from None
    return Report(command="fix", files=(report,), fail_on=configuration.fail_on)


def _with_recipe(request: Request, path: str, has_model: bool, *, may_lose: bool) -> Request:
    from checkpoint_doctor.repair.recipes.read import read_recipe

    recipe = read_recipe(path)
    if not may_lose:
        recipe.require_no_loss()
    if recipe.needing_model and not has_model:
        entry = recipe.needing_model[0]
        raise DoctorError(
            f"{path}, line {entry.line}: {entry.key} takes untrained values from the model, so "
            "this recipe cannot be applied without one. Add --model, or remove that entry."
        )
    return replace(
        request,
        recipe=recipe,
        plain=request.plain or recipe.plain,
        shard_bytes=request.shard_bytes or recipe.shard_bytes,
    )


def _cast_target(name: str | None) -> DType | None:
    dtype = None if name is None else dtype_named(str(name))
    if name is not None and (dtype is None or dtype.name not in _CAST_TARGETS):
        raise DoctorError(f"--dtype takes {list_text(_CAST_TARGETS, 9)}; not {name}.")
    return dtype


def _renames(rename: Mapping[str, str] | str | Iterable[str]) -> tuple[tuple[str, str], ...]:
    if isinstance(rename, Mapping):
        return tuple(rename.items())
    pairs = [text.partition("=") for text in as_tuple(rename)]
    for old, equals, new in pairs:
        if not equals or not old + new:
            raise DoctorError(f"--rename takes OLD=NEW, as in fc=head; not {old}.")
    return tuple((old, new) for old, _, new in pairs)


def _device_tag(device: str | None) -> str | None:
    if device is not None and not _DEVICE_TAG.fullmatch(device):
        raise DoctorError(
            f"--map-location takes a device such as cpu, cuda:0 or mps; not {device}."
        )
    return device


def _shard_bytes(size: int | str | None) -> int | None:
    size_bytes = None if size is None else parse_size(str(size))
    if size is not None and size_bytes is None:
        raise DoctorError(f"--max-shard-size takes a size such as 5GB or 500MiB; not {size}.")
    return size_bytes
