"""Builds a transformers model without values, and says where an adapter's changes belong."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from ..failures import Refusal
from ..layer_use import computes_with, layer_kind, read_directly
from ..makers.transformers import is_version_4, saved_state
from ..placement import placed
from ..session import Session
from ..tensors import first_names

# By PEFT's `task_type`.
_AUTO_TABLES = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES",
}


def answer(
    session: Session,
    settings: dict[str, Any],
    classes: list[str],
    task: str | None,
    keys: list[str],
    names: list[str],
) -> dict[str, Any]:
    """Of `classes` and the class for `task`, describe the one that has most of the `names`."""
    # A config may name a backbone or a kernel on the hub.
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0")
    library: Any = import_module("transformers")
    library.logging.set_verbosity(library.logging.CRITICAL)
    if task is not None:
        auto = import_module("transformers.models.auto.modeling_auto")
        table = getattr(auto, _AUTO_TABLES.get(task, "MODEL_MAPPING_NAMES"))
        classes = [*classes, table.get(settings["model_type"])]
    kinds = [getattr(library, n, None) for n in dict.fromkeys(classes) if isinstance(n, str)]
    best: tuple[int, Any] = -1, None
    for kind in kinds:
        is_model = isinstance(kind, type) and issubclass(kind, library.PreTrainedModel)
        if is_model and best[0] < len(names):
            model = _built(library, kind, settings)
            known = len(model.state_dict().keys() & set(names))
            best = max(best, (known, model), key=lambda pair: pair[0])
    if best[1] is None:
        raise Refusal(f"transformers {library.__version__} has no class for it.")
    return _described(best[1], keys, names)


def _built(library: Any, kind: Any, settings: dict[str, Any]) -> Any:
    config = library.CONFIG_MAPPING[settings["model_type"]].from_dict(_harmless(settings))
    if not isinstance(config, kind.config_class or object):
        # A class for text alone takes that part of a multimodal config.
        config = config.get_text_config()
    with placed("meta"):
        return kind._from_config(config)


def _harmless(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the fields that choose code to run."""
    return {
        name: _harmless(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name not in ("auto_map", "quantization_config") and "_implementation" not in name
    }


def _described(model: Any, keys: list[str], names: list[str]) -> dict[str, Any]:
    state = model.state_dict(keep_vars=True)
    ties, loaded_as = first_names(state), _loader(model, state)
    held: dict[str | None, list[str]] = {}
    for key in keys:
        held.setdefault(loaded_as(key), []).append(key)
    layers = dict(model.named_modules(remove_duplicate=False))
    conv1d, read = import_module("transformers.pytorch_utils").Conv1D, read_directly(model)
    slots = {}
    for name, tie in ties.items():
        layer = layers.get(name.rpartition(".")[0], model)
        saved = [] if name in held else list(saved_state(model, {name: state[name]}) or ())
        slots[name] = {
            "shape": tuple(state[name].shape),
            "tie": tie,
            "keys": tuple(held.get(name, ())),
            "new_key": next((key for key in [*saved, name] if loaded_as(key) == name), None),
            "kind": layer_kind(layer, conv1d),
            "is_read_directly": layer in read,
        }
        if not set(saved).isdisjoint(held.get(None, ())):
            slots[name]["new_key"] = None
    # An adapter from an older transformers has the names that the files have.
    places = {name: name if name in ties else loaded_as(name) for name in names}
    return {
        "architecture": type(model).__name__,
        "slots": slots,
        "places": {name: place for name, place in places.items() if place},
        "computes_with_tie": computes_with(model, "tie_word_embeddings"),
    }


def _loader(model: Any, state: dict[str, Any]) -> Callable[[str], str | None]:
    """Return what gives the name under which from_pretrained takes a key's values unchanged."""
    prefix = f"{model.base_model_prefix}."

    def with_prefix(key: str) -> str | None:
        return next((n for n in (key, prefix + key, key.removeprefix(prefix)) if n in state), None)

    if is_version_4():
        return with_prefix
    loading = import_module("transformers.core_model_loading")
    mapping = import_module("transformers.conversion_mapping").get_model_conversion_mapping(model)
    renamings = [entry for entry in mapping if isinstance(entry, loading.WeightRenaming)]
    converters = [entry for entry in mapping if isinstance(entry, loading.WeightConverter)]

    def renamed(key: str) -> str | None:
        name, converter = loading.rename_source_key(
            key, renamings, converters, model.base_model_prefix, state
        )
        if name in state:
            return name if converter is None else None
        return key if key in state else None

    return renamed
