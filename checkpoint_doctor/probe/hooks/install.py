"""Which hooks go into which module, and how watching starts."""

from __future__ import annotations

import atexit
import os
from importlib import import_module
from typing import Any

from . import escapes, wire
from .imports import Installer, after_import
from .trial.events import TERMS
from .watch import Watch
from .witnesses.registry import WITNESSES

# The program may clear its environment.
_ADDRESS_AT_START = os.environ.get(wire.ADDRESS)


def _from(*homes: str) -> Installer:
    """Name installers as `module.function`, since most of these modules import torch."""

    def install(watch: Watch, module: Any) -> None:
        for home in homes:
            watch.safely(_call, home, watch, module)

    return install


def _call(home: str, watch: Watch, module: Any) -> None:
    name, _, function = home.rpartition(".")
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


SEEDED = ("random", "numpy.random", "torch")
_IN_A_TRIAL: dict[str, Installer] = {
    **dict.fromkeys(SEEDED, _from("trial.progress.seed")),
    "torch": _from("trial.outputs.into_torch", "trial.progress.seed"),
    "argparse": _from("trial.options.into_argparse"),
    "click.core": _from("trial.options.into_click"),
    "typer._click.core": _from("trial.options.into_click"),
    "hydra._internal.hydra": _from("trial.options.into_hydra"),
}


def start(watch: Watch) -> None:
    after_import(watch, INSTALLERS)
    homes = WITNESSES.items()
    after_import(watch, {name: _from(*(f"witnesses.{own}" for own in its)) for name, its in homes})


def _consult(event: wire.Event, answers: wire.Answers) -> Any:
    """A fork server has no doctor to tell until it forks."""
    address = _ADDRESS_AT_START or os.environ.get(wire.ADDRESS)
    return wire.consult(address, event, answers) if address else None


def start_for_a_process(*, is_trial: bool) -> Watch:
    watch = Watch(_consult, wire.FIX in os.environ)
    start(watch)
    if is_trial:
        from .trial import progress

        after_import(watch, _IN_A_TRIAL)
        progress.follow(watch)
    atexit.register(watch.safely, escapes.at_exit, watch)
    return watch


def start_from_environment() -> None:
    if _ADDRESS_AT_START:
        start_for_a_process(is_trial=TERMS in os.environ)
