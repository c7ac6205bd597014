"""Reads adapter_config.json as PEFT does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite, sqrt
from typing import Any

from checkpoint_doctor.core.text import shorten

FILE = "adapter_config.json"
_DEFAULT_RANK = _DEFAULT_ALPHA = 8
_PATTERN_SECONDS = 1
# These leave the tensors as plain LoRA has them.
_PLAIN_OPTIONS = ("use_rslora", "use_dora", "eva_config", "loftq_config", "corda_config")
_OTHER_LAYERS = ("target_parameters", "trainable_token_indices", "layer_replication")
# Values of `init_lora_weights`. Others, such as PiSSA and OLoRA, change the base's weights too.
_INITS_THAT_KEEP_THE_BASE = ("gaussian", "eva", "orthogonal", "mica", "nora")


class ConfigError(ValueError):
    """A field that PEFT could not use. The message names it."""


@dataclass(frozen=True, slots=True)
class AdapterConfig:
    settings: Mapping[str, Any]

    @property
    def kind(self) -> str:
        return str(self.settings.get("peft_type"))

    @property
    def task(self) -> str:
        return str(self.settings.get("task_type"))

    @property
    def variant(self) -> str | None:
        """Name what makes its tensors other than those of LoRA or DoRA."""
        if self.kind != "LORA":
            return shorten(self.kind, 40)
        for name, value in self.settings.items():
            is_option = name.startswith("use_") or name.endswith("_config") or name in _OTHER_LAYERS
            if value and is_option and name not in _PLAIN_OPTIONS:
                return f"LoRA with `{shorten(name, 40)}`"
        return None

    @property
    def unmergeable(self) -> str | None:
        """Name what keeps it from being a plain sum with the base's weights."""
        start = self.settings.get("init_lora_weights")
        if isinstance(start, str) and start.lower() not in _INITS_THAT_KEEP_THE_BASE:
            return self.variant or f"LoRA with `init_lora_weights` {shorten(start, 40)}"
        if self.settings.get("alora_invocation_tokens"):
            return "activated LoRA (`alora_invocation_tokens`)"
        return self.variant

    def validate(self) -> None:
        if not isinstance(self.settings.get("peft_type"), str):
            raise ConfigError("it has no `peft_type`")
        if self.variant is None:
            self.scale("layer")
            self.targets("layer")

    def rank(self, layer: str) -> tuple[str, int]:
        """Return the field that decides a layer's rank, and that rank."""
        field, rank = self._for_layer(layer, "r", "rank_pattern", _DEFAULT_RANK)
        if type(rank) is not int or not 0 < rank < 1 << 32:
            raise ConfigError(f"`{field}` is not a positive whole number")
        return field, rank

    def scale(self, layer: str) -> float:
        field, alpha = self._for_layer(layer, "lora_alpha", "alpha_pattern", _DEFAULT_ALPHA)
        if type(alpha) not in (int, float) or abs(alpha) > 1 << 64 or not isfinite(alpha):
            raise ConfigError(f"`{field}` is not a number")
        _, rank = self.rank(layer)
        return float(alpha / (sqrt(rank) if self.settings.get("use_rslora") else rank))

    def _for_layer(self, layer: str, field: str, table: str, default: int) -> tuple[str, Any]:
        patterns = self.settings.get(table) or {}
        if not isinstance(patterns, dict):
            raise ConfigError(f"`{table}` is not an object")
        for pattern, value in patterns.items():
            if _ends_with(layer, pattern, table):
                return table, value
        return field, self.settings.get(field, default)

    def saved_module(self, name: str) -> str | None:
        """Return the module of `modules_to_save` that holds a tensor or a layer."""
        for module in self._names("modules_to_save"):
            if (at := f".{name}.".find(f".{module}.")) >= 0:
                return name[: at + len(module)]
        return None

    def targets(self, layer: str) -> bool | None:
        """Return None where PEFT decides by the class of the model or of the layer."""
        if self.saved_module(layer) or self._selects("exclude_modules", layer):
            return False
        targets = self.settings.get("target_modules")
        if targets in (None, "all-linear"):
            return None
        if not self._selects("target_modules", layer):
            return False
        return isinstance(targets, str) or layer in targets or self._is_in_chosen_block(layer)

    def _selects(self, field: str, layer: str) -> bool:
        if isinstance(pattern := self.settings.get(field), str):
            return _matches(pattern, layer, field)
        return any(f".{layer}".endswith(f".{name}") for name in self._names(field))

    def _is_in_chosen_block(self, layer: str) -> bool:
        chosen = self.settings.get("layers_to_transform")
        if chosen is None or chosen == []:
            return True
        stacks = self.settings.get("layers_pattern") or r"[^.]*"
        for stack in [stacks] if isinstance(stacks, str) else self._names("layers_pattern"):
            for found in re.finditer(r"\.([0-9]{1,9})(?=\.)", layer):
                if _matches(rf"(.*\.)?(?:{stack})", layer[: found.start()], "layers_pattern"):
                    return int(found[1]) in (chosen if isinstance(chosen, list) else [chosen])
        return False

    def _names(self, field: str) -> list[str]:
        names = self.settings.get(field) or []
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ConfigError(f"`{field}` is not a list of names")
        return names


def _ends_with(layer: str, pattern: str, field: str) -> bool:
    # A table may name every layer, and compiling thousands of patterns is slow.
    if re.fullmatch(r"[\w.]+", pattern):
        return f".{layer}".endswith(f".{pattern}")
    return _matches(rf"(.*\.)?({pattern})", layer, field)


def _matches(pattern: str, layer: str, field: str) -> bool:
    # The pattern comes from a file, and `re` cannot be stopped.
    import regex

    try:
        return regex.fullmatch(pattern, layer, timeout=_PATTERN_SECONDS) is not None
    except (regex.error, RecursionError, OverflowError) as error:
        raise ConfigError(f"`{field}` is not a regular expression ({error})") from error
    except TimeoutError as error:
        raise ConfigError(f"`{field}` takes too long to match") from error
