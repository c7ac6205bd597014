"""Watches `from_pretrained`, which builds the model that it loads, and keeps it if it fails."""

from __future__ import annotations

import glob
import os
import traceback
from collections.abc import Iterator
from typing import Any

from torch import nn

from . import adapters, lines
from .error_evidence import attach
from .events import FailedPretrained, FileUse
from .files import concerns_the_file, mapped
from .first_calls import note_load
from .folders import on_disk
from .ledger import note_slots
from .live_model import described, layer_lines
from .sources import Sources
from .watch import Watch
from .wrapping import Call, wrap


def into_transformers(watch: Watch, module: Any) -> None:
    wrap(watch, module.PreTrainedModel, "from_pretrained", _load)


def into_diffusers(watch: Watch, module: Any) -> None:
    wrap(watch, module.ModelMixin, "from_pretrained", _load)


def _load(watch: Watch, call: Call) -> Iterator[None]:
    call.as_a_whole = True
    was_asked = call.kwargs.get("output_loading_info")
    call.kwargs["output_loading_info"] = True
    # An Auto class passes the base on, with the adapter that it was asked for.
    adapter = (call.kwargs.get("adapter_kwargs") or {}).get("_adapter_model_path")
    yield
    if call.error is None:
        model, outcome = call.result
        call.result = call.result if was_asked else model
    elif concerns_the_file(call.error):
        model, outcome = _left_behind(call.error, call.args[0])
    else:
        return
    path, token = _folder(call), watch.token()
    if outcome and getattr(model, "_hf_peft_config_loaded", False):
        adapter = on_disk(adapter, {}, "adapter_config.json") or path
        adapters.within_from_pretrained(watch, call, model, adapter, outcome)
        return
    if model is None and path and not os.path.exists(os.path.join(path, "config.json")):
        # The folder is not a model's, which is judged if the error ends the program.
        return
    if call.error is None:
        objections = adapters.objections_in(outcome)
        _note_files(watch, path)
        note_slots(watch, model, path, {*objections["missing"], *objections["mismatched"]})
        note_load(watch, model, path)
        return
    event = FailedPretrained(
        kind="pretrained",
        token=token,
        text=str(call.error),
        path=path,
        stack=lines.stack(),
        model=None if model is None else described(watch, model),
        built={} if model is None else layer_lines(watch, model),
        objections=adapters.objections_in(outcome) if outcome else None,
    )
    watch.send(event)
    attach(call.error, token=token)


def _note_files(watch: Watch, folder: str | None) -> None:
    """The hooks of the readers keep quiet within a loader that is watched as a whole."""
    names = glob.glob(os.path.join(glob.escape(folder or ""), "*model*.safetensors"))
    # Another variant of the weights, such as `model.fp16.safetensors`, has a further suffix.
    files = [mapped(name) for name in names if folder and os.path.basename(name).count(".") == 1]
    tensors = {key: tensor for file in files for key, tensor in file.items()}
    watch.part(Sources).add(folder or "", tensors, lines.stack())
    watch.send(FileUse(kind="opened", path=folder, stack=lines.stack()))


def _left_behind(error: Exception, kind: type) -> tuple[Any, Any]:
    """A failed call returns no model, but its frames still hold the one that it built."""
    model = outcome = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        found, info = frame.f_locals.get("model"), frame.f_locals.get("loading_info")
        model = found if isinstance(found, kind) and isinstance(found, nn.Module) else model
        outcome = vars(info) if hasattr(info, "missing_keys") else outcome
    return model, outcome


def _folder(call: Call) -> str | None:
    """Return where the weights are on this disk. Nothing is downloaded."""
    name, options = call.argument(1, "pretrained_model_name_or_path"), call.kwargs
    if name is None or options.get("variant") or options.get("gguf_file"):
        return None
    return on_disk(name, options)
