"""A model as plain data, and what its loader says about a set of weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from checkpoint_doctor.core.dtypes import DType
from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.loaders import FROM_PRETRAINED, LOAD_STATE_DICT, Loader


def locations_at(location: str) -> tuple[Location, ...]:
    """Read `file.py:12`, or nothing."""
    path, _, line = location.rpartition(":")
    return (Location(path, int(line)),) if line.isdecimal() and len(line) < 10 else ()


@dataclass(frozen=True, slots=True, eq=False)
class ModelTensor:
    """One entry of a model's state dict."""

    name: str
    dtype: DType
    # None while a lazy module has not seen an input.
    shape: Dims | None
    # None where the tensor is not strided.
    stride: Dims | None
    # The first key that is the same tensor, if this is not the first.
    tied_to: str | None = None
    parameter: bool = False
    trainable: bool = False
    # The class of the module that owns it.
    owner: str = ""
    # False where those two are guesses, as in a manifest that was made from a checkpoint.
    role_is_known: bool = True
    # A BatchNorm without momentum averages over `num_batches_tracked`.
    counts_batches: bool = False
    # `file.py:12` and the code there that registered it.
    location: str = ""
    code: str = ""
    sha256: str | None = None
    # The key whose memory this is another view of, such as its transpose or a slice of it, and the
    # element of that memory at which this starts.
    within: str | None = None
    offset: int = 0

    @property
    def locations(self) -> tuple[Location, ...]:
        return locations_at(self.location)

    @property
    def tie(self) -> str:
        return self.tied_to or self.name

    @property
    def memory(self) -> str:
        """The same for all tensors that loading one key overwrites."""
        return self.within or self.tie


class Unregistered(NamedTuple):
    """An attribute in which a module keeps layers or Parameters that torch does not see."""

    attribute: str
    # list, dict, tuple or set; or tensor, for what an operation on a Parameter has returned.
    container: str
    holds_layers: bool
    tensor_count: int
    location: str
    # How deep its containers are nested; 0 if torch's own could not take their place.
    levels_to_wrap: int = 0


class ArgumentChange(NamedTuple):
    name: str
    given: Any
    needed: Any


@dataclass(frozen=True, slots=True)
class FoundArguments:
    """Arguments for a model that came from a checkpoint: from its shapes, or stored in it."""

    values: dict[str, Any]
    # How they differ from those that the model was built with; nothing, if they were adopted.
    changes: tuple[ArgumentChange, ...] = ()
    # With them: the keys that would still not fit, and whether safe repairs would be left to make.
    remaining: frozenset[str] = frozenset()
    repairable: bool = False
    # They are fields of the checkpoint's own config.json, where `fix` can write them.
    in_own_config: bool = False
    # The model builds with them, but no arguments that were tried fit the file.
    are_guessed: bool = False


@dataclass(frozen=True, slots=True)
class ModelIndex:
    """What a model expects of a checkpoint. No values."""

    label: str
    tensors: dict[str, ModelTensor]
    non_persistent: frozenset[str] = frozenset()
    # State dict entries that are not tensors, such as `_extra_state`.
    other_keys: tuple[str, ...] = ()
    # Whether `from_pretrained` loads it, rather than `load_state_dict`.
    pretrained: bool = False
    notes: tuple[str, ...] = ()
    # The tensors as the model's own files hold them, where its loader translates between the two.
    saved_as: dict[str, ModelTensor] | None = None
    # Its config names a quantizer, which replaces layers while loading. Their keys are unknown.
    quantized: bool = False
    unregistered: tuple[Unregistered, ...] = ()
    found: FoundArguments | None = None

    @property
    def loader(self) -> Loader:
        return FROM_PRETRAINED if self.pretrained else LOAD_STATE_DICT


class Offer(NamedTuple):
    """The outline of a state dict: enough for a trial load."""

    tensors: dict[str, tuple[str, Dims]]
    other_keys: tuple[str, ...]
    versions: dict[str, int | None] | None


@dataclass(frozen=True, slots=True)
class Trial:
    """The errors of a trial load."""

    missing: frozenset[str] = frozenset()
    unexpected: frozenset[str] = frozenset()
    mismatched: frozenset[str] = frozenset()
    # Any other error, in the loader's words.
    error: str | None = None
    # Why the loader itself could not be asked, if the result is our own prediction.
    predicted: str | None = field(default=None, kw_only=True)


class Model(Protocol):
    """A live model, one in a worker process, or a manifest."""

    @property
    def index(self) -> ModelIndex: ...

    @property
    def has_values(self) -> bool: ...

    def trial(self, offer: Offer) -> Trial | str:
        """Try the load; or say why that cannot be done."""

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        """Return the values that these tensors have in a newly built model."""


@dataclass(frozen=True, slots=True)
class Described:
    """A model that is known by its index alone."""

    index: ModelIndex
    why_no_trial: str = "a manifest cannot run the model's own load hooks"
    has_values: bool = False

    def trial(self, offer: Offer) -> str:
        return self.why_no_trial

    def fresh(self, names: Sequence[str]) -> dict[str, View]:
        return {}
