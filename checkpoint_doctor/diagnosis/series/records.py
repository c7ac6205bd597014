"""What a trainer wrote down beside the weights: steps, the loss and the learning rate."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from checkpoint_doctor.bundles.side_files import TRAINER_STATE
from checkpoint_doctor.core.bundle import settings_in
from checkpoint_doctor.core.defects import DamageError
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Checkpoint, Form
from checkpoint_doctor.core.jsontext import TextError
from checkpoint_doctor.core.keys import is_under
from checkpoint_doctor.core.name_table import Name, NameTable
from checkpoint_doctor.files.place import Place
from checkpoint_doctor.formats.pickled.numbers import numbers_in
from checkpoint_doctor.values.movement import only_value

Records = Mapping[str, float]

# In each table the earlier rows win. Keys are matched in lower case.
STEPS = NameTable(
    Name(r"(^|/)global_steps?$", "global_step", "Lightning, transformers and DeepSpeed"),
    Name(r"(^|/)(train_|current_|ss_)?step$", "step", "common use"),
    Name(r"(^|/)(iter|iteration|iter_num)$", "meta/iter", "MMEngine, Megatron and nanoGPT"),
    Name(r"(^|/)(num_updates|(ss_)?steps)$", "num_updates", "fairseq and kohya's scripts"),
)
EPOCHS = NameTable(Name(r"(^|/)(current_|ss_)?epoch$", "epoch", "PyTorch's tutorials"))
LOSSES = NameTable(
    Name(r"(^|/)(train(ing)?_)?loss$", "loss", "PyTorch's tutorials"),
    Name(r"(^|/)(val|valid|validation|eval|test|avg|mean)_loss$", "val_loss", "common use"),
    Name(
        r"'monitor': '[^']*loss.*/current_score$", "{'monitor': 'loss'}/current_score", "Lightning"
    ),
)
RATES = NameTable(
    Name(r"(^|/)param_groups/0/lr$", "optimizer/param_groups/0/lr", "torch.optim"),
    Name(r"(^|/)(lr|learning_rate|_last_lr/0)$", "lr", "common use, and torch's schedulers"),
)
_OF_A_PARAMETER = re.compile(r"(?:(.*)/)?state/[^/]+/(?:.*/)?([^/]+)", re.S)


def records_in(checkpoint: Checkpoint) -> dict[str, float]:
    found = numbers_in(checkpoint)
    for tensor in checkpoint.tensors:
        view = tensor.view
        is_real = view.dtype.is_number and view.dtype.component is view.dtype
        if tensor.form is Form.DENSE and view.numel == 1 and is_real and view.readable:
            with suppress(DamageError):
                found[tensor.key] = only_value(view)
    for name, text in checkpoint.metadata.items():
        with suppress(ValueError):
            found[name] = float(text)
    return found


def trainer_records(folder: Place) -> dict[str, float]:
    """Return what transformers' Trainer wrote into a checkpoint's folder."""
    try:
        with folder.child(TRAINER_STATE) as place:
            state = settings_in(place.open()) if place.exists() else {}
    except (TextError, DoctorError):
        return {}
    history = state.get("log_history")
    found: dict[str, object] = {}
    for entry in history if isinstance(history, list) else []:
        if isinstance(entry, dict):
            found |= {name: entry[name] for name in ("loss", "learning_rate") if name in entry}
    found["global_step"] = state.get("global_step")
    return {
        name: float(value)
        for name, value in found.items()
        if type(value) is float or (type(value) is int and value.bit_length() < 64)
    }


def of_the_run(records: Records) -> dict[str, float]:
    """Keep the few that `column` may choose from."""
    return {
        key: value
        for key, value in records.items()
        if not _OF_A_PARAMETER.fullmatch(key)
        and any(table.has(key.lower()) for table in (STEPS, EPOCHS, LOSSES, RATES))
    }


def column(table: NameTable, run: Sequence[Records]) -> list[float | None]:
    """Return one record from each checkpoint. One that never changes may be a mere setting."""

    def rank(key: str) -> tuple[bool, int, int]:
        row = next(n for n, kind in enumerate(table) if re.search(kind.pattern, key.lower()))
        return len({saved[key] for saved in run if key in saved}) < 2, row, key.count("/")

    keys = dict.fromkeys(key for saved in run for key in saved if table.has(key.lower()))
    best = min(keys, key=rank, default="")
    return [saved.get(best) for saved in run]


def whole_numbers(values: Iterable[float | None]) -> list[int | None]:
    return [int(value) if value is not None and math.isfinite(value) else None for value in values]


def optimizer_steps(checkpoint: Checkpoint, records: Records) -> dict[str, int]:
    """An optimizer without any state has counted none; one whose state has no step is left out."""
    counts: dict[str, int] = {}
    busy = set()
    for key in (*records, *(tensor.key for tensor in checkpoint.tensors)):
        if found := _OF_A_PARAMETER.fullmatch(key):
            busy.add(path := found[1] or "")
            if found[2] == "step" and math.isfinite(count := records.get(key, math.nan)):
                counts[path] = max(counts.get(path, 0), int(count))
    declared = (optimizer.path for optimizer in checkpoint.optimizers)
    return {path: counts.get(path, 0) for path in declared if path in counts or path not in busy}


def schedule_steps(records: Records) -> dict[str, int]:
    """The schedulers inside a sequence of them start again by design."""
    counts = {
        path: int(count)
        for key, count in records.items()
        for path, _, name in [key.rpartition("/")]
        if name == "last_epoch" and math.isfinite(count)
    }
    return {p: n for p, n in counts.items() if not any(o != p and is_under(p, o) for o in counts)}
