"""Which hooks go into which module, and how watching starts."""

from __future__ import annotations

import atexit
import os
from functools import partial
from importlib import import_module
from typing import Any

from . import escapes, wire
from .imports import Installer, after_import
from .watch import Watch


def _from(*homes: str) -> Installer:
    """Name installers as `module.function`, since most of these modules import torch."""

    def install(watch: Watch, module: Any) -> None:
        for home in homes:
            watch.safely(_call, home, watch, module)

    return install


def _call(home: str, watch: Watch, module: Any) -> None:
    name, function = home.split(".")
    getattr(import_module(f"{__package__}.{name}"), function)(watch, module)


INSTALLERS: dict[str, Installer] = {
    "torch": _from(
        "initialisers.into_torch",
        "first_calls.into_torch",
        "files.into_torch",
        "saves.into_torch",
        "state_dicts.into_torch",
        "training_state.into_torch",
        "views.into_torch",
        "devices.into_torch",
        "modes.into_torch",
        "escapes.into_torch",
    ),
    "torch._dynamo.variables.tensor": _from("methods.into_dynamos_table"),
    "torch._dynamo.convert_frame": _from("methods.into_dynamo", "first_calls.into_dynamo"),
    "torch._dynamo.eval_frame": _from("first_calls.into_compiled_modules"),
    "safetensors": _from("safe_open.into_safetensors"),
    "safetensors.torch": _from(
        "files.into_safetensors", "saves.into_safetensors", "state_dicts.into_safetensors"
    ),
    "transformers.modeling_utils": _from("pretrained.into_transformers"),
    "diffusers.models.modeling_utils": _from("pretrained.into_diffusers"),
    "peft.peft_model": _from("adapters.into_peft_models"),
    "peft.utils.save_and_load": _from("adapters.into_peft_functions"),
    "transformers.integrations.peft": _from("adapters.into_transformers"),
    "diffusers.loaders.peft": _from("adapters.into_diffusers"),
    "diffusers.loaders.lora_pipeline": _from("adapters.into_diffusers"),
    "_pytest.runner": escapes.into_pytest,
    "_pytest.unittest": escapes.into_pytest,
    "unittest.result": escapes.into_unittest,
}


def start(watch: Watch) -> None:
    after_import(watch, INSTALLERS)


def start_from_environment() -> None:
    if wire.ADDRESS in os.environ:
        watch = Watch(partial(wire.consult, os.environ[wire.ADDRESS]), wire.FIX in os.environ)
        start(watch)
        atexit.register(watch.safely, escapes.at_exit, watch)
