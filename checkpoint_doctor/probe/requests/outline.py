"""Builds the model with other arguments, and gives only its keys and shapes."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Sequence
from typing import Any

from torch import nn

from ..arguments.listing import is_plain, words_near
from ..arguments.tracing import ArgumentTrace, Path
from ..experiment import Overrun, experimenting
from ..failures import NeedsPackage, brief, line_reached, where
from ..makers.choose import maker_for
from ..makers.transformers import saved_state
from ..session import Session
from ..tensors import first_names, shape_of

# From the cheapest on, for a constructor that looks at values.
_PLACEMENTS = ("meta", "hollow", "cpu")


def answer(
    session: Session,
    spec: dict[str, Any],
    traced: Sequence[Path] = (),
    most_parameters: int = 100_000,
    as_saved: bool = False,
    with_design: bool = False,
) -> dict[str, Any]:
    """Return `shapes` and `ties`, or an `error`; and what was done with the `traced` arguments."""
    maker, started = maker_for(session, spec), time.process_time()
    for placement in _PLACEMENTS:
        trace, made = ArgumentTrace(traced), [0]
        try:
            with experimenting(placement, most_parameters) as made:
                model = maker.make(spec["arguments"], trace)
                state = model.state_dict(keep_vars=True)
            reply = _outline((as_saved and saved_state(model, state)) or state)
            if with_design:
                reply["design"] = _design(model)
            break
        except (Exception, SystemExit, Overrun, NeedsPackage) as error:
            reply = {"error": f"{type(error).__name__}{where(error)}: {brief(error, 300)}"}
            reply["words"] = words_near(error)
            reply["line"] = line_reached(error)
            reply["needs_package"] = str(error) if isinstance(error, NeedsPackage) else None
            # The second is what assigning to `.data` says of a tensor on the meta device.
            if not re.search("(?i)meta|incompatible tensor type", str(error)):
                break
    return {
        **reply,
        "parameters_made": made[0],
        "taken_for": trace.taken_for,
        "choices": trace.choices,
        "absent": {
            path: value if is_plain(value) else None for path, value in trace.absent.items()
        },
        "seconds": time.process_time() - started,
    }


def _outline(state: dict[str, Any]) -> dict[str, Any]:
    ties = first_names(state)
    return {"shapes": {name: shape_of(state[name]) for name in ties}, "ties": ties}


def _design(model: nn.Module) -> str:
    """Return a digest of each layer's class and settings: what decides results, besides weights."""
    usual = vars(nn.Module())
    layers = [
        (name, type(layer), [item for item in vars(layer).items() if item[0] not in usual])
        for name, layer in nn.Module.named_modules(model)
    ]
    return hashlib.sha256(ascii(layers).encode()).hexdigest()
