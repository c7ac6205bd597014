"""Merges a command's arguments with the configuration."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from checkpoint_doctor.config.find import load_config
from checkpoint_doctor.config.settings import Config, Settings
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.model.inputs import Input, parse_input
from checkpoint_doctor.model.spec import Kind, ModelSpec, parse_spec
from checkpoint_doctor.rules.registry import rule_names

# One string, or several.
Names = str | Iterable[str]
ModelArguments = Mapping[str, Any] | str | None


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _level(fail_on: str | None, config: Config) -> str:
    chosen = fail_on or config.fail_on or "warning"
    if chosen not in LEVELS:
        raise DoctorError(
            f"--fail-on takes {list_text(LEVELS)}, not {chosen}.{suggestion(chosen, LEVELS)}"
        )
    return chosen


def model_spec(
    model: PathArgument | None,
    arguments: ModelArguments,
    trust_remote_code: bool,
    timeout_seconds: float | None,
    python: str | None,
) -> ModelSpec | None:
    if model is None and arguments:
        raise DoctorError("--model-args needs --model.")
    if model is None:
        return None
    return parse_spec(os.fspath(model), arguments, trust_remote_code, timeout_seconds, python)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How to judge one checkpoint."""

    model: ModelSpec | None = None
    # What to run the model on.
    inputs: tuple[Input, ...] = ()
    key: str | None = None
    only: tuple[str, ...] = ()
    resume: bool = False
    # The environment that training would resume in.
    python: str | None = None
    selection: Selection
    policy: Policy


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """A configuration, and the flags that are laid over it."""

    config: Config
    flags: Settings
    trust_remote_code: bool
    fail_on: str
    # A configuration that was only found may have come with a download, and may not run code.
    is_trusted: bool
    # The flags as words, for a later command that should judge in the same way.
    words: dict[str, str | tuple[str, ...] | None]

    def options_for(self, *paths: str, is_gate: bool = False) -> Options:
        """Only the gate takes the model, and where its weights are, from any configuration."""
        settings, flags = self.config.settings_for(*paths), self.flags
        if not (is_gate or self.is_trusted):
            settings = replace(
                settings,
                model=None,
                model_args=None,
                python=None,
                input=None,
                key=None,
                only=None,
                resume=None,
            )
        if flags.model is None and settings.model is None:
            settings = replace(settings, model_args=None)
        merged = settings.overridden_by(flags)
        if not self.is_trusted and (setting := _setting_that_runs_code(merged, flags)):
            raise DoctorError(
                f"{self.config.path} sets `{setting}`, which would run code. "
                "If it is yours, add --trust-config or name it with --config. If it came with a "
                "download, add --isolated."
            )
        if flags.python is not None and not (merged.model or merged.resume or is_gate):
            raise DoctorError("--python needs --model: it names the Python that builds the model.")
        if flags.input and merged.model is None and not is_gate:
            raise DoctorError("--input needs --model, the model to run on it.")
        return Options(
            model=model_spec(
                merged.model,
                merged.model_args,
                self.trust_remote_code,
                merged.model_timeout,
                merged.python,
            ),
            inputs=tuple(map(parse_input, merged.input or ())),
            key=merged.key,
            only=merged.only or (),
            resume=bool(merged.resume),
            python=merged.python,
            selection=settings.selection(flags.select or frozenset(), flags.ignore),
            policy=settings.policy,
        )


def _setting_that_runs_code(merged: Settings, flags: Settings) -> str | None:
    """A Hugging Face model counts too: its config chooses what the libraries import and fetch."""
    is_built = merged.model is not None and parse_spec(merged.model).kind is not Kind.MANIFEST
    if is_built and flags.model is None:
        return "model"
    if (is_built or merged.resume) and flags.python is None and merged.python is not None:
        return "python"
    inputs = map(parse_input, merged.input or ()) if merged.model and not flags.input else ()
    return "input" if any(isinstance(own.source, ModelSpec) for own in inputs) else None


def set_up(
    *,
    model: PathArgument | None = None,
    model_args: ModelArguments = None,
    model_timeout: float | None = None,
    python: PathArgument | None = None,
    trust_remote_code: bool = False,
    key: str | None = None,
    input: Names = (),
    only: Names = (),
    resume: bool = False,
    select: Names,
    ignore: Names,
    fail_on: str | None,
    config: PathArgument | None,
    isolated: bool,
    trust_config: bool = False,
) -> Setup:
    found = load_config(config, isolated)
    flags = Settings(
        model=None if model is None else os.fspath(model),
        model_args=model_args or None,
        model_timeout=model_timeout,
        python=None if python is None else os.fspath(python),
        input=as_tuple(input) or None,
        key=key,
        only=as_tuple(only) or None,
        resume=resume or None,
        select=rule_names(as_tuple(select)) or None,
        ignore=rule_names(as_tuple(ignore)),
    )
    arguments = flags.model_args
    texts = {
        "--model": flags.model,
        "--model-args": json.dumps(dict(arguments), default=repr)
        if isinstance(arguments, Mapping)
        else arguments,
        "--model-timeout": model_timeout and f"{model_timeout:g}",
        "--python": flags.python,
        "--key": None if key is None else key or "/",
        "--select": ",".join(sorted(flags.select or ())),
        "--ignore": ",".join(sorted(flags.ignore)),
        "--config": config and os.fspath(config),
    }
    switches = {"--trust-remote-code": trust_remote_code, "--isolated": isolated}
    return Setup(
        config=found,
        flags=flags,
        trust_remote_code=trust_remote_code,
        fail_on=_level(fail_on, found),
        is_trusted=trust_config or config is not None,
        words={
            **{flag: str(text) for flag, text in texts.items() if text},
            **({"--input": flags.input} if flags.input else {}),
            **{flag: None for flag, given in switches.items() if given},
        },
    )
