"""Hugging Face models, built from their config and judged by `from_pretrained`."""

from __future__ import annotations

import copy
import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from ..arguments.hints import Parameter
from ..arguments.listing import is_plain, rows_of
from ..arguments.tracing import ArgumentTrace, Path
from ..describe import describe
from ..failures import Refusal, brief
from ..placement import placed
from ..tensors import dtype_name, first_names, identity, memory_of
from ..trial import stand_ins

_QUANTIZED = "the config asks for quantization, so the weights of linear layers were not compared"
_TIMM_CLASSIFIER = "TimmWrapperForImageClassification"


class TransformersMaker:
    def __init__(self, spec: dict[str, Any]) -> None:
        # Otherwise loading fetches compiled kernels from the hub, and fails on the meta device.
        os.environ["USE_HUB_KERNELS"] = "0"
        try:
            self._library: Any = importlib.import_module("transformers")
        except ImportError as error:
            raise Refusal(
                "a Hugging Face folder or id needs transformers. Install ckpt-doctor with its `hf` "
                "extra, or give --python an environment that has it. For your own code, give "
                "file.py:attr."
            ) from error
        self._library.logging.set_verbosity(self._library.logging.CRITICAL)
        self._library.logging.disable_progress_bar()
        self._target, self._trusted = spec["target"], spec["trust_remote_code"]
        self._was_fetched = False
        folder = self._target
        if os.path.isdir(folder) and not os.path.exists(os.path.join(folder, "config.json")):
            parts = [n for n in os.listdir(folder) if os.path.isfile(f"{folder}/{n}/config.json")]
            step = (
                f"Name one of its parts, such as {os.path.join(folder, min(parts))}. "
                if parts
                else ""
            )
            raise Refusal(
                f"the folder has no config.json. {step}For your own code, give file.py:attr."
            )

    def _config(self, arguments: dict[str, Any]) -> Any:
        options = {"trust_remote_code": self._trusted, "local_files_only": self._was_fetched}
        try:
            config = self._library.AutoConfig.from_pretrained(
                self._target, **{**options, **arguments}
            )
        except (OSError, ValueError, KeyError) as error:
            if "trust_remote_code" in str(error):
                raise _needs_remote_code() from error
            raise Refusal(
                f"its config cannot be read: {brief(error, 300)} For your own code, give "
                "file.py:attr."
            ) from error
        self._was_fetched = True
        return config

    def make(self, arguments: dict[str, Any], trace: ArgumentTrace) -> Any:
        library, config = self._library, self._config(arguments)
        # timm's configs name no class, and AutoModel would leave out the head.
        has_timm_head = config.model_type == "timm_wrapper" and config.num_labels
        name = (config.architectures or [_TIMM_CLASSIFIER if has_timm_head else ""])[0]
        remote = [
            auto
            for auto, path in getattr(config, "auto_map", {}).items()
            if str(path).endswith(f".{name}")
        ]
        if remote and self._trusted:
            return getattr(library, remote[0]).from_config(config, trust_remote_code=True)
        if hasattr(library, name):
            return getattr(library, name)._from_config(config)
        if remote:
            raise _needs_remote_code()
        return library.AutoModel.from_config(config, trust_remote_code=self._trusted)

    def signature(self, arguments: dict[str, Any]) -> dict[str, Any]:
        config = self._config({})
        labels = {"path": ("num_labels",), "kind": "int", "default": config.num_labels}
        return {"rows": [*_rows(config, ()), labels]}

    def describe(self, model: Any) -> dict[str, Any]:
        description = describe(model)
        tensors, quantized = description["tensors"], _is_quantized(model)
        if quantized:
            tensors = {
                name: row
                for name, row in tensors.items()
                if len(row["shape"] or ()) < 2 or "Embedding" in row["owner"]
            }
        facts = {"pretrained": True, "quantized": quantized, "saved_as": _saved_as(tensors, model)}
        return {**description, **facts, "tensors": tensors}

    def try_load(self, model: Any, offer: dict[str, Any]) -> dict[str, Any] | str:
        if _is_quantized(model):
            return _QUANTIZED
        state = stand_ins(offer, "meta")
        try:
            with _without_memory(type(model)):
                _, result = from_pretrained(
                    model, state, output_loading_info=True, ignore_mismatched_sizes=True
                )
        except Exception as error:
            return (
                f"from_pretrained failed on stand-in values ({type(error).__name__}: "
                f"{brief(error, 200)})"
            )
        mismatched = (key if isinstance(key, str) else key[0] for key in result["mismatched_keys"])
        return {
            "missing": list(result["missing_keys"]),
            "unexpected": list(result["unexpected_keys"]),
            "mismatched": list(mismatched),
            "error": next(iter(result.get("error_msgs") or ()), None),
        }


def _rows(config: Any, at: Path) -> Iterator[dict[str, Any]]:
    for name, value in vars(config).items():
        if hasattr(value, "model_type"):
            yield from _rows(value, (*at, name))
        elif is_plain(value) and not isinstance(value, dict):
            yield from rows_of({name: Parameter(value, ())}, at)


def _needs_remote_code() -> Refusal:
    return Refusal(
        "the model is defined by code in its repository. Add --trust-remote-code to run that."
    )


def _is_quantized(model: Any) -> bool:
    return getattr(model.config, "quantization_config", None) is not None


def saved_state(model: Any, state: dict[str, Any]) -> dict[str, Any] | None:
    """Some families keep older names, or unfused weights, in their files."""
    try:
        loading = importlib.import_module("transformers.core_model_loading")
        return dict(loading.revert_weight_conversion(model, dict(state)))
    # This function is not public, and the trial load does without it.
    except Exception:
        return None


def _saved_as(tensors: dict[str, Any], model: Any) -> dict[str, Any] | None:
    state = {n: t for n, t in model.state_dict(keep_vars=True).items() if n in tensors}
    saved = saved_state(model, state)
    if saved is None or saved.keys() == state.keys():
        return None
    originals = {identity(tensor): tensors[name] for name, tensor in reversed(state.items())}
    result = {}
    for name, first in first_names(saved).items():
        tensor = saved[name]
        piece = {"dtype": dtype_name(tensor), "shape": tuple(tensor.shape), "stride": None}
        known = originals.get(identity(tensor), {**piece, "parameter": True})
        result[name] = {**known, "tied_to": first if first != name else None}
    return result


def is_version_4() -> bool:
    return bool(importlib.import_module("transformers").__version__.startswith("4."))


def from_pretrained(model: Any, state: dict[str, Any], dtype: Any = None, **options: Any) -> Any:
    """Load `state` into another such model; unless `dtype` is given, in the type of its values."""
    stored = (t.dtype for t in state.values() if t.is_floating_point() and t.element_size() > 1)
    options["torch_dtype" if is_version_4() else "dtype"] = dtype or next(stored, None)
    config = copy.deepcopy(model.config)
    return type(model).from_pretrained(None, config=config, state_dict=dict(state), **options)


@contextmanager
def _without_memory(kind: type) -> Iterator[None]:
    """Keep the loader on the meta device. Its own way, `device_map`, insists on accelerate."""
    loader = importlib.import_module("transformers.modeling_utils")
    with ExitStack() as stack:

        def replace(owner: object, name: str, function: Any) -> None:
            stack.enter_context(mock.patch.object(owner, name, function, create=True))

        # Giving the missing weights their random values would take the memory of a whole model.
        replace(kind, "_initialize_missing_keys", lambda *_, **__: None)
        if is_version_4():
            stack.enter_context(placed("hollow"))
            replace(kind, "_move_missing_keys_from_meta_to_cpu", lambda *_, **__: None)
            # It tells ties by address, and so would forgive a missing key for any of its size.
            replace(loader, "id_tensor_storage", memory_of)
        else:
            replace(loader, "check_and_set_device_map", lambda *_, **__: {"": torch.device("meta")})
        yield
