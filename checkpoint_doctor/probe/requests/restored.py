"""Tells which of a folder's weights transformers' Trainer would pass over when it resumes.

`save_pretrained` writes some models under other names than their own, and `from_pretrained`
translates them back. The Trainer calls `load_state_dict(strict=False)`, which does not.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from ..arguments.tracing import ArgumentTrace
from ..makers.transformers import TransformersMaker
from ..placement import placed
from ..session import Session
from ..tensors import first_names


def answer(session: Session, config: str, offer: dict[str, Any]) -> dict[str, Any]:
    """Return the names that are `skipped`, and why the answer is in `doubt`, if it is."""
    # The config comes from a checkpoint, so it may fetch nothing, and has no code beside it.
    os.environ["HF_HUB_OFFLINE"] = "1"
    folder = os.path.join(session.scratch, "config")
    os.makedirs(folder, exist_ok=True)
    settings = json.loads(config, object_hook=_without_kernels)
    with open(os.path.join(folder, "config.json"), "w", encoding="utf-8") as file:
        json.dump(settings, file)
    maker = TransformersMaker({"target": folder, "trust_remote_code": False})
    reply: dict[str, Any] = {"version": sys.modules["transformers"].__version__, "skipped": []}
    try:
        with placed("meta"):
            model = maker.make({}, ArgumentTrace())
    except Exception:
        return {**reply, "doubt": "transformers cannot build the model from its config alone"}
    trial = maker.try_load(model, offer)
    if isinstance(trial, str):
        return {**reply, "doubt": trial}
    held, doubt = set(offer["tensors"]), ""
    if type(model).__name__ not in (settings.get("architectures") or ()):
        # Only the base model was built, which the user's class holds under some name.
        held = {key.split(".", depth)[-1] for key in held for depth in range(key.count(".") + 1)}
        doubt = "the model's class is not one of transformers', so only its base was compared"
    state = model.state_dict(keep_vars=True)
    ties = first_names(state)
    restored = {first for name, first in ties.items() if name in held}
    skipped = [
        name
        for name, first in ties.items()
        if first not in restored and state[name].requires_grad and name not in trial["missing"]
    ]
    # A class may excuse a parameter that no file holds. Then no key is left over for it.
    is_renamed = not state.keys() >= offer["tensors"].keys()
    return {**reply, "skipped": skipped if is_renamed else [], "doubt": doubt}


def _without_kernels(settings: dict[str, Any]) -> dict[str, Any]:
    """`attn_implementation` and its like may name code on the hub."""
    return {name: value for name, value in settings.items() if "_implementation" not in name}
