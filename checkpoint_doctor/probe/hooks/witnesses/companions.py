"""Labels, settings, vocabulary and pooling that differ from those in the model's own folder."""

from __future__ import annotations

import json
import os
import re
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...tensors import layers_in
from ..first_calls import FirstCall, FirstCalls
from ..ledger import Ledger
from ..models import every_model
from ..watch import Watch
from ..wrapping import Call, wrap
from .interface import testify

# No shape shows these, and nobody changes them for a trained model on purpose.
_FIELDS = ("num_attention_heads", "n_head", "n_heads", "hidden_act", "activation_function")
# Means and deviations are often written with fewer digits.
_ROUNDING = 0.01


class _Tokenizers(list["weakref.ref[Any]"]):
    pass


class _ImageProcessors(list["weakref.ref[Any]"]):
    pass


def into_torch(watch: Watch, _: object) -> None:
    watch.part(FirstCalls).listeners.append(_called)


def into_tokenizers(watch: Watch, module: Any) -> None:
    wrap(watch, module.PreTrainedTokenizerBase, "__init__", partial(_made, _Tokenizers))


def into_image_processors(watch: Watch, module: Any) -> None:
    wrap(watch, module.ImageProcessingMixin, "__init__", partial(_made, _ImageProcessors))


def _made(kind: type[list[Any]], watch: Watch, call: Call) -> Iterator[None]:
    watch.part(kind).append(weakref.ref(call.args[0]))
    yield


def _alive(references: list[weakref.ref[Any]]) -> list[Any]:
    return [item for item in (reference() for reference in references) if item is not None]


def _json(folder: str, name: str) -> Any:
    path = Path(folder, name)
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _called(watch: Watch, call: FirstCall) -> None:
    for layer in layers_in(call.layer) if call.is_the_first else ():
        model = watch.part(Ledger).models.get(layer)
        if model and model.path and os.path.isdir(model.path) and "config" in vars(layer):
            differences = (
                *_differences(watch, layer.config, model.path),
                *_other_statistics(watch, model.path),
                *_other_pooling(layer, model.path),
            )
            for what, saved, used in differences:
                fields = {"what": what, "saved": str(saved), "used": str(used)}
                testify(
                    watch,
                    "companion-differs",
                    model.path,
                    model.stack,
                    unless_it_trains=True,
                    **fields,
                )


def _differences(watch: Watch, config: Any, folder: str) -> Iterator[tuple[str, object, object]]:
    saved, live = _json(folder, "config.json"), vars(config)
    for name in _FIELDS:
        if type(saved.get(name)) is type(live.get(name)) and saved.get(name) != live.get(name):
            yield name, saved[name], live[name]
    theirs = {label: int(number) for number, label in (saved.get("id2label") or {}).items()}
    ours = {label: int(number) for number, label in (live.get("id2label") or {}).items()}
    # Other names for the same numbers, in place of LABEL_0, are no fault.
    if theirs.keys() == ours.keys():
        for label in (label for label in theirs if theirs[label] != ours[label]):
            yield f"the number of the label {label}", theirs[label], ours[label]
    yield from _other_vocabulary(watch, folder)


def _other_vocabulary(watch: Watch, folder: str) -> Iterator[tuple[str, object, object]]:
    alive = _alive(watch.part(_Tokenizers))
    homes = [str(getattr(tokenizer, "name_or_path", "")) for tokenizer in alive]
    # A program with several tokenizers has several models, and we cannot tell whose each is.
    if len(set(homes)) != 1 or os.path.realpath(homes[0]) == os.path.realpath(folder):
        return
    saved = (_json(folder, "tokenizer.json").get("model") or {}).get("vocab")
    if isinstance(saved, dict):
        used = alive[0].get_vocab()
        differing = [token for token, number in saved.items() if used.get(token) != number]
        # A few reserved tokens are often given new names.
        if 10 * len(differing) > len(saved):
            yield (
                f"the number of the token {differing[-1]}",
                saved[differing[-1]],
                used.get(differing[-1]),
            )


def _other_statistics(watch: Watch, folder: str) -> Iterator[tuple[str, object, object]]:
    alive = [
        processor
        for processor in _alive(watch.part(_ImageProcessors))
        if hasattr(processor, "image_mean")
    ]
    saved = _json(folder, "preprocessor_config.json")
    # One that does not normalise leaves that to the program.
    if len(alive) == 1 and getattr(alive[0], "do_normalize", False) and saved.get("do_normalize"):
        for name in ("image_mean", "image_std"):
            both = saved.get(name), getattr(alive[0], name, None)
            theirs, ours = (value if isinstance(value, (list, tuple)) else () for value in both)
            if any(abs(a - b) > _ROUNDING * max(abs(a), 1) for a, b in zip(theirs, ours)):
                yield name, list(theirs), list(ours)


def _other_pooling(model: Any, folder: str) -> Iterator[tuple[str, object, object]]:
    saved = _pooling_modes(_json(folder, "1_Pooling/config.json"))
    # The pooling is the encoder's neighbour, within some outer model.
    families = (list(layers_in(outer)) for outer in (every_model() if saved else ()))
    for layer in (
        member for family in families if any(m is model for m in family) for member in family
    ):
        used = _pooling_modes(vars(layer)) if type(layer).__name__ == "Pooling" else []
        if used and used != saved:
            yield "the pooling", "+".join(saved), "+".join(used)


def _pooling_modes(fields: dict[str, Any]) -> list[str]:
    """sentence-transformers has had a flag for each mode, and then one field that names them."""
    flags = (name for name, value in fields.items() if value is True)
    modes = fields.get("pooling_mode") or [
        name[len("pooling_mode_") :] for name in flags if name.startswith("pooling_mode_")
    ]
    names = [modes] if isinstance(modes, str) else modes
    return sorted(re.sub("_tokens?$", "", name) for name in names)
