"""What differs between two checkpoints."""

import os
from contextlib import ExitStack

from checkpoint_doctor.bundles.opening import open_checkpoint, require_own_weights
from checkpoint_doctor.config.options import ModelArguments, Names, Options, as_tuple, model_spec
from checkpoint_doctor.core.bundle import Role
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.garbage import collector_paused
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.diff import DiffReport, LayerChange, OutputChange, ValueChange
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.config_changes import config_changes, tokenizer_changes
from checkpoint_doctor.diagnosis.differences import aligned, changes_between, other_differences
from checkpoint_doctor.files.locate import PathArgument, locate_existing
from checkpoint_doctor.formats.registry import FORMATS
from checkpoint_doctor.model.inputs import parse_input
from checkpoint_doctor.model.spec import SpecKind, model_folder

_LAYOUT_KINDS = frozenset(("stride", "ties"))


def diff(
    first: PathArgument,
    second: PathArgument,
    *,
    model: PathArgument | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: PathArgument | None = None,
    input: Names = (),
    trust_remote_code: bool = False,
    key: str | None = None,
    only: Names = (),
    fast: bool = False,
    atol: float = 0.0,
    rtol: float = 0.0,
    ignore_layout: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> DiffReport:
    """Compare the tensors of two checkpoints, of any two formats, and the configs of two folders.

    A value has changed if |second - first| > atol + rtol * |first|. Strides and ties count as
    differences only where both formats can hold them, and never with `ignore_layout`.
    With `model` or `input`, each is run in its own dtype, and the outputs are compared too.
    """
    if not (atol >= 0 and rtol >= 0):
        raise DoctorError("--atol and --rtol must be numbers, neither of them negative.")
    runs, inputs = [], tuple(map(parse_input, as_tuple(input)))
    for path in (first, second):
        named = model_folder(os.fspath(path)) if model is None and inputs else model
        interpreter = None if python is None else os.fspath(python)
        spec = model_spec(named, model_args, trust_remote_code, model_timeout, interpreter)
        if spec is None and (inputs or python):
            raise DoctorError("--input and --python need --model, or two Hugging Face folders.")
        if spec and not inputs and spec.kind in (SpecKind.FILE, SpecKind.MODULE):
            raise DoctorError(f"--model needs --input here, to run {spec.label} on.")
        runs.append(Options(model=spec, inputs=inputs, key=key))
    with ExitStack() as stack, collector_paused():
        places = [stack.enter_context(locate_existing(path)) for path in (first, second)]
        notes: list[str] = []
        checkpoints = [open_checkpoint(place) for place in places]
        for checkpoint in checkpoints:
            require_own_weights(checkpoint)
            if checkpoint.bundle and (further := checkpoint.bundle.having(Role.FURTHER_MODEL)):
                names = list_text(part.name for part in further)
                notes.append(f"Not compared: {names} in {checkpoint.path}.")
        before, after = aligned(checkpoints, key, as_tuple(only), notes)
        pairs = {name: name for name in before.tensors if name in after.tensors}
        compared: dict[str, ValueChange | None] = {}
        if fast:
            notes.append(
                "Values were not read (--fast), so changed values and renames went unseen."
            )
        else:
            from checkpoint_doctor.diagnosis.compare import Comparer

            comparer = Comparer(atol, rtol, jobs, progress)
            before.values, after.values = (
                comparer.read(s.checkpoint, s.tensors) for s in (before, after)
            )
            compared = comparer.changes({n: (before.tensors[n], after.tensors[n]) for n in pairs})
            pairs |= comparer.renames(
                *({n: t for n, t in s.tensors.items() if n not in pairs} for s in (before, after))
            )
        outputs: tuple[OutputChange, ...] = ()
        layers: tuple[LayerChange, ...] = ()
        outputs_differ = False
        if runs[0].model:
            from checkpoint_doctor.diagnosis.compare_outputs import compare_outputs

            outputs, layers, outputs_differ = compare_outputs([before, after], runs, notes)
        files = before.report(), after.report()
        others = other_differences(before.checkpoint, after.checkpoint, fast)
        settings = config_changes(before.checkpoint, after.checkpoint)
        if differing := tokenizer_changes(before.checkpoint, after.checkpoint):
            notes.append(f"Tokenizers do not count, but these differ: {list_text(differing)}.")
        for place in places:
            place.ensure_unchanged()
    changes, unchanged = changes_between(before, after, pairs, compared)
    counts_layout = not ignore_layout and all(FORMATS[file.format].keeps_views for file in files)
    unread = [name for name, change in compared.items() if change is None]
    if unread:
        notes.append(f"The values of {list_text(unread)} could not be compared.")
    has_tensors = bool(before.tensors or after.tensors)
    if others:
        aside = "do not count, but these differ" if has_tensors else "differ"
        notes.append(f"Entries that are not tensors {aside}: {list_text(others)}.")
    if settings and (key is not None or only):
        notes.append(f"Only tensors were chosen, but the configs differ: {list_text(settings)}.")
        settings = []
    differs = (
        outputs_differ
        or bool(settings)
        or any(counts_layout or not _LAYOUT_KINDS.issuperset(change.kinds) for change in changes)
    )
    equal = not (
        differs or unread or (others and not has_tensors) or any(file.findings for file in files)
    )
    return DiffReport(
        files=files,
        changes=tuple(changes),
        unchanged=tuple(unchanged),
        equal=equal,
        notes=tuple(notes),
        config_changes=tuple(settings),
        outputs=outputs,
        layers=layers,
    )
