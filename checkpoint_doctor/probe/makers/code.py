"""A class, a factory or an instance in the user's code."""

from __future__ import annotations

import inspect
import sys
from contextlib import suppress
from typing import Any
from unittest import mock

from torch import nn

from ..arguments.filling import filled, with_objects
from ..arguments.hints import REQUIRED, Parameter, parameters_of, signature_of, takes_any_keyword
from ..arguments.listing import rows_of, words_of
from ..arguments.tracing import ArgumentTrace
from ..describe import describe
from ..failures import LacksArguments, NeedsPackage, Refusal, Unnamed, did_you_mean
from ..source.candidates import candidates_in
from ..source.importing import ImportedSource
from ..source.stand_ins import package_behind
from ..trial import try_load


class CodeMaker:
    def __init__(self, source: ImportedSource, spec: dict[str, Any]) -> None:
        self._source, self._name = source, spec["attribute"]
        found: Any = source.module
        if not self._name:
            if names := candidates_in(found, source.candidates):
                raise Unnamed(names)
            raise source.why_unbound("", or_any=True) or Refusal(
                "it defines no class or function that plainly gives a torch.nn.Module. Name one, "
                f"as in {spec['target']}:Net."
            )
        for name in self._name.split("."):
            if not hasattr(found, name):
                close = did_you_mean(name, dir(found))
                cause = source.why_unbound(name, or_any=not close)
                raise cause or Refusal(f"{spec['target']} has no `{name}`.{close}")
            found = getattr(found, name)
        self._found = found
        self._is_called = callable(found) and not isinstance(found, nn.Module)
        self._is_lightning = any(
            base.__name__ == "LightningModule" for base in getattr(found, "__mro__", ())
        )

    def make(self, arguments: dict[str, Any], trace: ArgumentTrace) -> nn.Module:
        model = self._found
        if isinstance(model, nn.Module) and arguments:
            raise Refusal(f"`{self._name}` is a model already, so it takes no --model-args.")
        self._refuse_stand_ins(model)
        if self._is_called:
            with self._source.running():
                model = self._call(arguments, trace)
            self._refuse_stand_ins(model)
        if not isinstance(model, nn.Module):
            raise Refusal(
                f"`{self._name}` gives a {type(model).__name__}, not a torch.nn.Module. Name a "
                "model's class, a function that returns a model, or an instance."
            )
        # load_from_checkpoint calls this hook, in which large models make their layers.
        if self._is_lightning and hasattr(type(model), "configure_model"):
            getattr(model, "configure_model")()  # noqa: B009
        return model

    def _refuse_stand_ins(self, value: object) -> None:
        if self._source.has_stand_ins and (package := package_behind(value)):
            raise NeedsPackage(package)

    def _call(self, arguments: dict[str, Any], trace: ArgumentTrace) -> Any:
        try:
            values = with_objects(arguments, self._source.definition, trace)
            return self._found(**filled(self._found, values, trace))
        except TypeError as error:
            parameters = parameters_of(self._found)
            lacking = [
                n for n, p in parameters.items() if p.default is REQUIRED and n not in arguments
            ]
            lacking = lacking or list(self._required_by_a_base(error))
            if lacking and "required" in str(error):
                raise LacksArguments(lacking) from error
            raise

    def _required_by_a_base(self, error: TypeError) -> dict[str, Parameter]:
        """Return what a base class's constructor lacks, if `**kwargs` could bring it there."""
        bases = getattr(self._found, "__mro__", ())
        for child, base in zip(bases, bases[1:]):
            if not takes_any_keyword(child):
                break
            if str(error).startswith(f"{base.__qualname__}.__init__() missing"):
                return {n: p for n, p in parameters_of(base).items() if repr(n) in str(error)}
        return {}

    def signature(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self._is_called:
            return {"rows": [], "names": []}
        parameters, takes_any = parameters_of(self._found), takes_any_keyword(self._found)
        names = list(parameters)
        if takes_any:
            parameters = {**self._passed_on(arguments), **parameters}
        whole = signature_of(self._found)
        bare = [p.replace(annotation=p.empty) for p in whole.parameters.values()]
        return {
            "rows": list(rows_of(parameters)),
            "text": f"{self._name}({', '.join(map(str, bare))})",
            "name": self._name.rpartition(".")[2],
            "file": self._source.file,
            "looked_up": self._source.looked_up(),
            "names": names,
            "takes_any": takes_any,
            "lightning": self._is_lightning,
            "words": words_of(self._found),
        }

    def _passed_on(self, arguments: dict[str, Any]) -> dict[str, Parameter]:
        """Find where `**kwargs` goes: to the model's constructors, with the values they got."""
        seen: dict[int, dict[str, Parameter]] = {}
        initialise = nn.Module.__init__

        def record(module: nn.Module, *rest: Any, **more: Any) -> None:
            found = seen[id(module)] = {}
            constructors = {
                getattr(inspect.unwrap(vars(base)["__init__"]), "__code__", None): base
                for base in type(module).__mro__[:-2]
                if "__init__" in vars(base)
            }
            frame: Any = sys._getframe(1)
            while frame.f_code in constructors and _receiver(frame) is module:
                for name, parameter in parameters_of(constructors[frame.f_code]).items():
                    found[name] = parameter._replace(default=frame.f_locals.get(name))
                frame = frame.f_back
            initialise(module, *rest, **more)

        with mock.patch.object(nn.Module, "__init__", record), suppress(Exception, NeedsPackage):
            try:
                return seen.get(id(self.make(arguments, ArgumentTrace())), {})
            except LacksArguments as error:
                cause = error.__cause__
                return self._required_by_a_base(cause) if isinstance(cause, TypeError) else {}
        return {}

    def describe(self, model: nn.Module) -> dict[str, Any]:
        return {**describe(model), "notes": self._source.notes()}

    def try_load(self, model: nn.Module, offer: dict[str, Any]) -> dict[str, Any] | str:
        return try_load(model, offer, expendable=True)


def _receiver(frame: Any) -> object:
    """Return a method's `self`, whatever it is called there."""
    return frame.f_locals.get(next(iter(frame.f_code.co_varnames), ""))
