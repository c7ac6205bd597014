"""A model of diffusers, built from its folder's config.json."""

from __future__ import annotations

import importlib
import re
from typing import Any

from torch import nn

from ..arguments.hints import parameters_of
from ..arguments.listing import rows_of
from ..arguments.tracing import ArgumentTrace
from ..describe import describe
from ..failures import Refusal, did_you_mean
from ..trial import try_load


class DiffusersMaker:
    def __init__(self, config: dict[str, Any]) -> None:
        try:
            library: Any = importlib.import_module("diffusers")
        except ImportError as error:
            raise Refusal("this folder's model needs diffusers. Install it.") from error
        library.logging.set_verbosity(library.logging.CRITICAL)
        name = str(config["_class_name"])
        self._config, self._kind = config, getattr(library, name, None)
        if not isinstance(self._kind, type) or not issubclass(self._kind, library.ModelMixin):
            raise Refusal(
                f"config.json names the class {name}, which is not a model in diffusers "
                f"{library.__version__}. Upgrade it, or give file.py:attr."
            )
        self._parameters = parameters_of(self._kind)

    def make(self, arguments: dict[str, Any], trace: ArgumentTrace) -> nn.Module:
        for name in arguments.keys() - self._parameters.keys():
            raise Refusal(
                f"its config has no field `{name}`.{did_you_mean(name, self._parameters)}"
            )
        kind: Any = self._kind
        model: nn.Module = kind.from_config({**self._config, **arguments})
        return model

    def signature(self, arguments: dict[str, Any]) -> dict[str, Any]:
        parameters = {
            name: parameter._replace(default=self._config.get(name, parameter.default))
            for name, parameter in self._parameters.items()
        }
        return {"rows": list(rows_of(parameters))}

    def describe(self, model: nn.Module) -> dict[str, Any]:
        return describe(model)

    def try_load(self, model: Any, offer: dict[str, Any]) -> dict[str, Any] | str:
        """from_pretrained renames the keys of old attention blocks, and ignores some others."""
        tensors = dict(offer["tensors"])
        if hasattr(model, "_fix_state_dict_keys_on_load"):
            model._fix_state_dict_keys_on_load(tensors)
        keys = model.state_dict()
        for pattern in getattr(model, "_keys_to_ignore_on_load_unexpected", None) or ():
            tensors = {n: t for n, t in tensors.items() if n in keys or not re.search(pattern, n)}
        return try_load(model, {**offer, "tensors": tensors}, expendable=True)
