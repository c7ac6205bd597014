"""What running a model on real values has shown.

Every command imports this, and a named tuple is much quicker to define than a data class.
"""

from typing import NamedTuple

from checkpoint_doctor.core.facts import Facts
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import locations_at


class LayerInfo(NamedTuple):
    # Its path in the model; empty for the model itself.
    name: str
    # Its class, with the arguments that it prints.
    kind: str = ""
    # `file.py:12`, where it is called or made.
    line: str = ""
    # The names of its own parameters and buffers.
    tensors: tuple[str, ...] = ()

    def __str__(self) -> str:
        facts = ", ".join(filter(None, (self.kind, self.line and f"at {self.line}")))
        return (self.name or "the model's own forward") + (f" ({facts})" if facts else "")

    @property
    def locations(self) -> tuple[Location, ...]:
        return locations_at(self.line)


class Raised(NamedTuple):
    layer: LayerInfo
    error: str


class NonFinite(NamedTuple):
    layer: LayerInfo
    # NaN, infinity or -infinity.
    values: tuple[str, ...]
    reaches_output: bool


class Unsteady(NamedTuple):
    """Two fresh builds, loaded from the same file, gave different outputs."""

    # The first whose results differ.
    layer: LayerInfo
    # The tensors outside the state dict that differ between the builds.
    unsaved: tuple[str, ...]


class Imprecise(NamedTuple):
    """The same weights gave other outputs in the dtype that they were cast to than in float32."""

    # The first whose result is that far off.
    layer: LayerInfo
    dtype: str
    # The norm of the difference over that of the larger output.
    error: float


# The facts are those of `--reference` and `--metric`.
Forward = tuple[Raised | NonFinite | Unsteady | Imprecise | Facts, ...]


class Departure(NamedTuple):
    """The first layer at which two models' values differ."""

    model: str
    # The last layer before that, and the first with other values. None at either end of the model.
    last: LayerInfo | None
    first: LayerInfo | None
    # Whether the values differ already when they go into `first`.
    at_input: bool
    output_shapes: tuple[Dims, ...]


class Parting(NamedTuple):
    old: Departure
    new: Departure
    # A weight of the new model, with its shape, that nothing in the old one could make.
    lacking: tuple[str, Dims] | None = None
    # The largest difference between the outputs, if an arrangement was found and failed its proof.
    difference: float | None = None
    old_gives_nan: bool = False
    ran_out_of_time: bool = False
