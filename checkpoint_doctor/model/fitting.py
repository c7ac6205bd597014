"""Gets a model built for one checkpoint, when it does not build as it was named."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from checkpoint_doctor.core.errors import DoctorError, ErrorWithCode
from checkpoint_doctor.core.index import Checkpoint
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.text import count_text, shorten
from checkpoint_doctor.matching.weights import locate_weights
from checkpoint_doctor.model.client import WorkerModel
from checkpoint_doctor.model.search.builds import SECONDS, UNBUILT_COST
from checkpoint_doctor.model.search.find import ArgumentSearch, Found, Unbuilt
from checkpoint_doctor.model.search.gap import Shapes, gap_between, index_of
from checkpoint_doctor.model.search.variants import Variant, sections_for
from checkpoint_doctor.model.spec import ModelSpec, SpecKind
from checkpoint_doctor.model.stored import StoredArguments, stored_arguments
from checkpoint_doctor.model.worker import RequestError

_MOST_SECTIONS = 12


class Fitting:
    """A model and the checkpoint that it is to fit. `key` says where the weights are in that."""

    def __init__(
        self, model: WorkerModel, checkpoint: Checkpoint, key: str | None, progress: Progress
    ) -> None:
        self.model, self.checkpoint, self._key, self._progress = model, checkpoint, key, progress

    @cached_property
    def _stored(self) -> StoredArguments:
        return stored_arguments(self.checkpoint)

    def shapes_for(self, index: ModelIndex | None) -> dict[str, Dims]:
        weights = locate_weights(self.checkpoint, self._key, index)
        return {name: tensor.view.shape for name, tensor in weights.tensors.items()}

    def keys_for(self, index: ModelIndex | None) -> set[str]:
        weights = locate_weights(self.checkpoint, self._key, index)
        return {tensor.key for tensor in weights.tensors.values()}

    def search(
        self, spec: ModelSpec, index: ModelIndex | None, seconds: float = SECONDS
    ) -> Found | Unbuilt:
        """`index` is that of the model as `spec` builds it, if it does."""
        weights, is_settled = self.shapes_for(index), index is not None
        keys = weights.keys()

        def held(shapes: Shapes | None) -> Mapping[str, Dims]:
            # The first model that builds decides which of the file's weights are meant.
            nonlocal weights, is_settled
            if shapes is not None and not is_settled:
                weights, is_settled = self.shapes_for(index_of(shapes)), True
            return weights

        as_saved = False
        if index is not None and index.saved_as is not None:
            as_saved = len(keys & index.saved_as.keys()) >= len(keys & index.tensors.keys())
        search = ArgumentSearch(
            self.model.outline,
            spec,
            self.model.signature(spec),
            held,
            self._stored,
            self.checkpoint.path,
            builds_as_given=index is not None,
            as_saved=as_saved,
            seconds=seconds,
        )
        return search.run(self._progress)

    def takes_arguments(self, spec: ModelSpec) -> bool:
        """Asking is cheaper than a search, which starts a second process."""
        if spec.kind is SpecKind.PRETRAINED:
            return True
        signature = self.model.signature(spec)
        return bool(signature["names"] or signature.get("takes_any"))

    def hyper_parameters(self, spec: ModelSpec) -> dict[str, Any]:
        """Return what Lightning's load_from_checkpoint would pass besides the user's arguments."""
        names = (*self.checkpoint.extras, *self.checkpoint.groups)
        if spec.kind is SpecKind.PRETRAINED or not any(
            name.startswith(("hyper_parameters", "hparams")) for name in names
        ):
            return {}
        signature = self.model.signature(spec)
        values, holder = self._stored.hyper_parameters, self._stored.hyper_parameters_name
        if not values or not signature.get("lightning"):
            return {}
        values = {holder: values} if holder and holder in signature["names"] else values
        return {
            name: value
            for name, value in values.items()
            if name not in spec.arguments and (signature["takes_any"] or name in signature["names"])
        }

    def section_taken(self, spec: ModelSpec) -> Variant | None:
        """Find the part of a config that the constructor takes, as keywords or as one object."""
        if not spec.arguments or spec.kind is SpecKind.PRETRAINED:
            return None
        signature = self.model.signature(spec)
        ways = sections_for(signature, Variant(spec.arguments_file or "", spec.arguments))
        if spec.arguments_file is None:
            # Among arguments that were typed, one that the constructor lacks is a mistake.
            is_config = len(spec.arguments) > 1 and spec.arguments.keys().isdisjoint(
                signature["names"]
            )
            ways = [way for way in ways if is_config and spec.arguments in way.arguments.values()]
        ways = ways[:_MOST_SECTIONS]
        if len(ways) > 1:
            ways.sort(key=lambda way: self.outline(with_arguments(spec, way.arguments))[0])
        return ways[0] if ways else None

    def outline(self, spec: ModelSpec) -> tuple[int, ModelIndex | None]:
        """Build the model once. Return how far it is from the file, and its shapes."""
        reply = self.model.outline(spec)
        if "shapes" not in reply:
            return UNBUILT_COST, None
        index = index_of(reply["shapes"])
        return gap_between(self.shapes_for(index), reply["shapes"], reply["ties"]).cost, index

    def required(self, error: RequestError) -> Found:
        """Find arguments with which the model builds; or raise, with what is known."""
        spec = self.model.spec
        if not error.failure["in_constructor"] or spec.kind is SpecKind.PRETRAINED:
            raise error
        result = None
        if self.checkpoint.tensors:
            # The model's code may not even be imported without the network.
            with suppress(RequestError):
                result = self.search(spec, None, 2 * SECONDS)
        if not isinstance(result, Found):
            raise _build_error(self.model, error, result) from error
        return result


def with_arguments(spec: ModelSpec, arguments: dict[str, Any]) -> ModelSpec:
    return replace(spec, arguments=arguments)


def with_guesses(spec: ModelSpec, arguments: dict[str, Any]) -> ModelSpec:
    return replace(spec, arguments=arguments, offline=True)


def arguments_text(arguments: dict[str, Any]) -> str:
    # A caller in Python may have given objects of any kind.
    return json.dumps(arguments, default=repr)


def _build_error(model: WorkerModel, error: RequestError, tried: Unbuilt | None) -> DoctorError:
    """Add the signature, what was tried, and a factory to adapt."""
    spec = model.spec
    if tried is not None and tried.needs_package:
        return DoctorError(f"--model {spec.label}: {tried.needs_package}")
    signature = model.signature(spec)
    if "text" not in signature:
        return error
    message = f"{error} It takes {shorten(signature['text'], 600)}."
    if tried is not None and tried.arguments != spec.arguments:
        message += (
            f" {count_text(tried.builds, 'guess', 'guesses')} at the arguments failed too. The "
            f"furthest, {shorten(arguments_text(tried.arguments), 400)}, gave "
            f"{tried.error.rstrip('.')}."
        )
    if tried is not None:
        message += (
            " Guesses and stored names are tried without the network: if the model downloads "
            "something, give all its arguments yourself."
        )
    module = os.path.splitext(os.path.basename(spec.target))[0]
    beside = " beside it" if spec.kind is SpecKind.FILE else ""
    required = [row["path"][0] for row in signature["rows"] if "default" not in row]
    placeholders = ", ".join(f"{name}=..." for name in dict.fromkeys(required))
    lines = (
        f"from {module if beside else spec.target} import {spec.attribute.partition('.')[0]}",
        "def build():",
        f"    return {spec.attribute}({placeholders})",
    )
    factory = os.path.join(os.path.dirname(spec.target) if beside else "", "factory.py")
    return ErrorWithCode(
        f"{message} Or adapt these lines as {factory}, and give --model {factory}:build.",
        lines,
    )
