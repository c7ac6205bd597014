"""Watches `from_pretrained`, which says what it missed only in a log."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from torch import nn

from . import lines, second_look
from .escapes import attach
from .files import concerns_the_file
from .loaded import Loaded
from .state_dicts import described
from .watch import Watch
from .wrapping import Call, wrap


def into_transformers(watch: Watch, module: Any) -> None:
    wrap(watch, module.PreTrainedModel, "from_pretrained", _load)


def into_diffusers(watch: Watch, module: Any) -> None:
    wrap(watch, module.ModelMixin, "from_pretrained", _load)


def _load(watch: Watch, call: Call) -> Iterator[None]:
    was_asked = call.kwargs.get("output_loading_info")
    call.kwargs["output_loading_info"] = True
    yield
    if call.error is None:
        model, outcome = call.result
        call.result = call.result if was_asked else model
    elif concerns_the_file(call.error):
        model, outcome = _left_behind(call.error, call.args[0])
    else:
        return
    path, token = _folder(call), watch.token()
    trial = outcome and _trial(outcome)
    gaps = {}
    if call.error is None and trial:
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
    inner = options.get("subfolder") or ""
    if os.path.exists(name):
        return os.path.abspath(os.path.join(name, inner))
    try:
        config = sys.modules["huggingface_hub"].try_to_load_from_cache(
            os.fspath(name),
            f"{inner}/config.json".lstrip("/"),
            cache_dir=options.get("cache_dir"),
            revision=options.get("revision"),
        )
    except (KeyError, ValueError):
        return None
    return os.path.dirname(config) if isinstance(config, str) else None
