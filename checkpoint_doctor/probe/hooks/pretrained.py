"""Watches `from_pretrained`, which says what it missed only in a log."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from typing import Any

from torch import nn

from . import adapters, first_call, lines, second_look
from .escapes import attach
from .files import concerns_the_file
from .folders import on_disk
from .live_model import described
from .loaded import Loaded
from .watch import Watch
from .wrapping import Call, wrap


def into_transformers(watch: Watch, module: Any) -> None:
    wrap(watch, module.PreTrainedModel, "from_pretrained", _load)
    wrap(watch, module.PreTrainedModel, "resize_token_embeddings", _resize)


def _resize(watch: Watch, call: Call) -> Iterator[None]:
    """It makes new layers, and copies the loaded rows into them."""
    loaded = watch.part(Loaded).names_in(watch, call.args[0])
    yield
    watch.part(Loaded).mark(watch, call.args[0], loaded)


def into_diffusers(watch: Watch, module: Any) -> None:
    wrap(watch, module.ModelMixin, "from_pretrained", _load)


def _load(watch: Watch, call: Call) -> Iterator[None]:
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
    trial = outcome and _trial(outcome)
    gaps = {}
    if call.error is None and trial:
        first_call.after_a_load(watch, model, path or "")
        missed = {*trial["missing"], *trial["mismatched"]}
        gaps = watch.part(Loaded).record(watch, model, missed, path or "")
        if not missed:
            watch.tell("loaded")
            return
    watch.tell(
        "pretrained",
        token=token,
        text=None if call.error is None else str(call.error),
        path=path,
        stack=lines.stack(),
        model=None if model is None else described(watch, model),
        built=None if model is None else second_look.remember(watch, token, model),
        trial=trial,
        gaps=gaps,
    )
    if call.error is not None:
        attach(call.error, token=token)


def _left_behind(error: Exception, kind: type) -> tuple[Any, Any]:
    """A failed call returns no model, but its frames still hold the one that it built."""
    model = outcome = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        found, info = frame.f_locals.get("model"), frame.f_locals.get("loading_info")
        model = found if isinstance(found, kind) and isinstance(found, nn.Module) else model
        outcome = vars(info) if hasattr(info, "missing_keys") else outcome
    return model, outcome


def _trial(outcome: dict[str, Any]) -> dict[str, Any]:
    mismatched = (key if isinstance(key, str) else key[0] for key in outcome["mismatched_keys"])
    return {
        "missing": list(outcome["missing_keys"]),
        "unexpected": list(outcome["unexpected_keys"]),
        "mismatched": list(mismatched),
        "error": next(iter(outcome.get("error_msgs") or ()), None),
    }


def _folder(call: Call) -> str | None:
    """Return where the weights are on this disk. Nothing is downloaded."""
    name, options = call.argument(1, "pretrained_model_name_or_path"), call.kwargs
    if name is None or options.get("variant") or options.get("gguf_file"):
        return None
    return on_disk(name, options)
