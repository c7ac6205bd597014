"""Which hooks go into which module, and how watching starts."""

from __future__ import annotations

import atexit
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from . import uncaught_errors, wire
from .drill.events import DRILL
from .imports import after_import
from .trial.events import TERMS
from .watch import Watch
from .witnesses.registry import WITNESSES

# The program may clear its environment.
_ADDRESS_AT_START = os.environ.get(wire.ADDRESS)


# By the module that each waits for. They are named, since most of their own modules import torch.
_Installers = Mapping[str, tuple[str, ...]]

_INSTALLERS: _Installers = {
    "torch": (
        "initialisers.into_torch",
        "first_calls.into_torch",
        "files.into_torch",
        "saves.into_torch",
        "state_dicts.into_torch",
        "training_state.into_torch",
        "views.into_torch",
        "devices.into_torch",
        "uncaught_errors.into_torch",
    ),
    "torch._dynamo.variables.tensor": ("methods.into_dynamos_table",),
    "torch._dynamo.convert_frame": ("methods.into_dynamo", "first_calls.into_dynamo"),
    "torch._dynamo.eval_frame": ("first_calls.into_compiled_modules",),
    "safetensors": ("safe_open.into_safetensors",),
    "safetensors.torch": (
        "files.into_safetensors",
        "saves.into_safetensors",
        "state_dicts.into_safetensors",
    ),
    "transformers.modeling_utils": ("pretrained.into_transformers",),
    "diffusers.models.modeling_utils": ("pretrained.into_diffusers",),
    "peft.peft_model": ("adapters.into_peft_models",),
    "peft.utils.save_and_load": ("adapters.into_peft_functions",),
    "transformers.integrations.peft": ("adapters.into_transformers",),
    "diffusers.loaders.peft": ("adapters.into_diffusers",),
    "diffusers.loaders.lora_pipeline": ("adapters.into_diffusers",),
    "_pytest.runner": ("uncaught_errors.into_pytest",),
    "_pytest.unittest": ("uncaught_errors.into_pytest",),
    "unittest.result": ("uncaught_errors.into_unittest",),
}


SEEDED = ("random", "numpy.random", "torch")
_IN_A_TRIAL: _Installers = {
    **dict.fromkeys(SEEDED, ("trial.progress.seed",)),
    "torch": (
        "trial.outputs.into_torch",
        "trial.progress.seed",
        "witnesses.absent_checkpoints.into_torch",
    ),
    "genericpath": ("witnesses.absent_checkpoints.into_os_path",),
    "pathlib": ("witnesses.absent_checkpoints.into_pathlib",),
    "argparse": ("trial.options.into_argparse",),
    "click.core": ("trial.options.into_click",),
    "typer._click.core": ("trial.options.into_click",),
    "hydra._internal.hydra": ("trial.options.into_hydra",),
}
_IN_A_DRILL: _Installers = {
    "torch": ("drill.steps.into_torch",),
    "safetensors.torch": ("drill.steps.into_safetensors",),
}


def start(watch: Watch, *, is_trial: bool = False, is_drill: bool = False) -> None:
    witnesses = {
        name: tuple(f"witnesses.{installer}" for installer in its)
        for name, its in WITNESSES.items()
    }
    tables = (
        _INSTALLERS,
        witnesses,
        _IN_A_TRIAL if is_trial else {},
        _IN_A_DRILL if is_drill else {},
    )

    def install(name: str, module: Any) -> None:
        for home in (home for table in tables for home in table.get(name, ())):
            watch.safely(_call, home, watch, module)

    after_import(watch, dict.fromkeys(name for table in tables for name in table), install)


def _call(home: str, watch: Watch, module: Any) -> None:
    name, _, function = home.rpartition(".")
    getattr(import_module(f"{__package__}.{name}"), function)(watch, module)


def _consult(event: wire.Envelope, answers: wire.Answers) -> Any:
    """A fork server has no doctor to tell until it forks."""
    address = _ADDRESS_AT_START or os.environ.get(wire.ADDRESS)
    return wire.consult(address, event, answers) if address else None


def start_for_a_process(*, is_trial: bool) -> Watch:
    watch = Watch(_consult, wire.FIX in os.environ)
    start(watch, is_trial=is_trial, is_drill=DRILL in os.environ)
    if is_trial:
        from .trial import progress

        progress.follow(watch)
    atexit.register(watch.safely, uncaught_errors.at_exit, watch)
    return watch


def start_from_environment() -> None:
    if _ADDRESS_AT_START:
        start_for_a_process(is_trial=TERMS in os.environ)
