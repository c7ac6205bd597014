"""Asks a worker to rearrange one model's weights for another, and to prove equal outputs.

The search itself is in probe/ports/.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.progress import Progress
from checkpoint_doctor.core.running import Departure, Parting
from checkpoint_doctor.core.steps import Term, formula
from checkpoint_doctor.model.forward import layer_from
from checkpoint_doctor.model.handover import Handover
from checkpoint_doctor.model.inputs import Input
from checkpoint_doctor.model.spec import ModelSpec
from checkpoint_doctor.model.worker import RequestError, Worker

_SECONDS_BETWEEN_NEWS = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Arrangement:
    # For tensors of the new model, by name: formulas over the keys of the file.
    formulas: dict[str, Term]
    # Buffers that keep the values with which the new model is built.
    built: tuple[str, ...]
    # Weights that the input does not reach, and that therefore get no values.
    unreached: tuple[str, ...]
    # Weights that it does not reach either, but that were paired by their names.
    unproved: tuple[str, ...]
    # The keys of the old model's masks, tables and counters, which hold nothing that is learnt.
    constants: frozenset[str]


@dataclass(frozen=True, slots=True)
class Proof:
    largest_difference: float
    largest_output: float
    # The new model's outputs that the old one lacks, by their names or positions.
    uncompared: tuple[str, ...]


class PortWorker:
    """One process that holds both models."""

    def __init__(self, new: ModelSpec) -> None:
        self._new = self._old = new
        self._worker, self._handover = Worker(new), Handover()
        # What the models run on, which is known once a search has begun.
        self.inputs: tuple[Input, ...] = ()
        self.is_padded = False

    def close(self) -> None:
        self._worker.close()
        self._handover.close()

    def _ask(self, stage: str, **fields: object) -> Any:
        try:
            return self._worker.ask("port", stage=stage, **fields)
        except RequestError as error:
            raise DoctorError(f"The port cannot be made: {error.failure['message']}") from error

    def find(
        self,
        old: ModelSpec,
        tensors: Mapping[str, Tensor],
        inputs: Sequence[Input],
        device: str,
        progress: Progress,
    ) -> Arrangement | Parting:
        """`tensors` go by their names in the old model."""
        self._old = old
        with progress("loading both models", 1):
            started = self._ask(
                "start",
                old=old.as_request(),
                new=self._new.as_request(),
                values=self._handover.values(tensors),
                inputs=self._handover.inputs(inputs),
                device=device,
            )
        usual = (Input(spec["label"], spec["name"], spec) for spec in started["specs"])
        self.inputs, self.is_padded = tuple(inputs or usual), started["is_padded"]
        is_finished = self._search(progress)
        reply = self._ask("conclude")
        if "parting" in reply:
            return self._parting(reply["parting"])._replace(ran_out_of_time=not is_finished)
        return Arrangement(
            formulas={
                name: _term(data, tensors, next(_dtypes(data, tensors), "float32"))
                for name, data in reply["formulas"].items()
            },
            built=tuple(reply["built"]),
            unreached=tuple(reply["unreached"]),
            unproved=tuple(reply["unproved"]),
            constants=frozenset(tensors[name].key for name in reply["constants"]),
        )

    def _search(self, progress: Progress) -> bool:
        deadline, shown = time.monotonic() + self._new.timeout_seconds, 0
        news = self._ask("search", seconds=_SECONDS_BETWEEN_NEWS)
        with progress("placing weights", news["total"]) as advance:
            while news["goes_on"] and time.monotonic() < deadline:
                advance(max(0, news["placed"] - shown))
                shown = max(shown, news["placed"])
                news = self._ask("search", seconds=_SECONDS_BETWEEN_NEWS)
        return not news["goes_on"]

    def prove(self, tensors: Mapping[str, Tensor], rounded: Mapping[str, str]) -> Proof | Parting:
        """`rounded` has the dtype to which each of the old model's tensors has been cast."""
        reply = self._ask("prove", values=self._handover.values(tensors), rounded=dict(rounded))
        if "parting" not in reply:
            return Proof(reply["difference"], reply["scale"], tuple(reply["uncompared"]))
        parting = self._parting(reply["parting"])
        return parting._replace(difference=reply["difference"], old_gives_nan=reply["nan"])

    def _parting(self, reply: dict[str, Any]) -> Parting:
        old, new = _departure(self._old, reply["old"]), _departure(self._new, reply["new"])
        return Parting(old=old, new=new, lacking=reply.get("lacking"))


def _departure(spec: ModelSpec, reply: dict[str, Any]) -> Departure:
    return Departure(
        model=spec.label,
        last=reply["last"] and layer_from(reply["last"]),
        first=reply["first"] and layer_from(reply["first"]),
        at_input=reply["at_input"],
        output_shapes=tuple(reply["outputs"]),
    )


def _dtypes(data: Any, tensors: Mapping[str, Tensor]) -> Iterator[str]:
    if isinstance(data, str):
        yield tensors[data].view.dtype.name
    else:
        yield from (name for operand in data[1] for name in _dtypes(operand, tensors))


def _term(data: Any, tensors: Mapping[str, Tensor], dtype: str) -> Term:
    if isinstance(data, str):
        return tensors[data].key
    operation, operands, arguments = data
    if operation == "zeros":
        zero = formula("constant", values=0.0, dtype=dtype)
        return formula("strided", zero, **arguments, stride=(0,) * len(arguments["shape"]))
    return formula(operation, *(_term(one, tensors, dtype) for one in operands), **arguments)
