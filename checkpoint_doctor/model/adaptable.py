"""Asks transformers how a base model is built, for merging an adapter into its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import Worker


class BaseTensor(NamedTuple):
    """A tensor of the model."""

    shape: Dims
    # The first name among those that are one tensor.
    tie: str
    # The keys of the files that are loaded into it unchanged.
    keys: tuple[str, ...]
    # The key to write it under, if it has none. None if the loader would convert the values.
    new_key: str | None
    # A "turned" layer has its outputs on the last axis. None where no model was asked.
    kind: Literal["plain", "turned", "other"] | None = None
    # Whether the model also takes this weight without calling its layer.
    is_read_directly: bool = False


@dataclass(frozen=True, slots=True)
class Structure:
    slots: dict[str, BaseTensor]
    # The model's name for each of the adapter's that it knows.
    places: dict[str, str]
    # The class, if a model was asked.
    architecture: str = ""
    # Whether `tie_word_embeddings` also changes what `forward` computes.
    computes_with_tie: bool = False


class BaseWorker:
    """Starts its process when it is first asked, since most merges need none."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._worker: Worker | None = None

    def structure(
        self,
        settings: Mapping[str, Any],
        classes: Sequence[object],
        task: str | None,
        keys: Sequence[str],
        names: Sequence[str],
    ) -> Structure:
        self._worker = self._worker or Worker(self._spec)
        reply = self._worker.ask(
            "adaptable", settings=settings, classes=classes, task=task, keys=keys, names=names
        )
        slots = {name: BaseTensor(**row) for name, row in reply["slots"].items()}
        return Structure(**reply | {"slots": slots})

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None
