"""Merges a command's arguments with the configuration."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from checkpoint_doctor.config.settings import Config, Settings
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import LEVELS
from checkpoint_doctor.core.policy import Policy, Selection
from checkpoint_doctor.core.text import list_text, suggestion
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.model.spec import ModelSpec, parse_spec
from checkpoint_doctor.rules.registry import rule_names

# One string, or several.
Names = str | Iterable[str]
ModelArguments = Mapping[str, Any] | str | None


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def level(fail_on: str | None, config: Config) -> str:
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
) -> ModelSpec | None:
    if model is None and arguments:
        raise DoctorError("--model-args needs --model.")
    if model is None:
        return None
    return parse_spec(os.fspath(model), arguments, trust_remote_code, timeout_seconds)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How to judge one checkpoint."""

    model: ModelSpec | None = None
    key: str | None = None
    only: tuple[str, ...] = ()
    selection: Selection
    policy: Policy


@dataclass(frozen=True, slots=True, kw_only=True)
class Flags:
    model: PathArgument | None
    model_args: ModelArguments
    model_timeout: float | None = None
    trust_remote_code: bool
    key: str | None
    only: Names = ()
    select: Names
    ignore: Names

    def options_for(self, settings: Settings, *, may_use_its_model: bool) -> Options:
        model, arguments = self.model, self.model_args
        if model is None and may_use_its_model and settings.model is not None:
            model, arguments = settings.model, arguments or settings.model_args
        timeout = settings.model_timeout if self.model_timeout is None else self.model_timeout
        chosen = (rule_names(as_tuple(names)) for names in (self.select, self.ignore))
        return Options(
            model=model_spec(model, arguments, self.trust_remote_code, timeout),
            key=self.key if self.key is not None or not may_use_its_model else settings.key,
            only=as_tuple(self.only) or (may_use_its_model and settings.only) or (),
            selection=settings.selection(*chosen),
            policy=settings.policy,
        )
