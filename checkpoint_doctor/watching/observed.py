"""All that was seen of one run besides its findings: the evidence that a search for a cure has."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from checkpoint_doctor.core.findings import Location
from checkpoint_doctor.core.layout import Dims
from checkpoint_doctor.core.model import ModelIndex
from checkpoint_doctor.core.ways import Cost
from checkpoint_doctor.matching.fit import Fit
from checkpoint_doctor.probe.hooks.events import Account, Weight
from checkpoint_doctor.probe.hooks.trial.events import (
    TERMS,
    Called,
    ParsedOption,
    ParsedOptions,
    Sketch,
    Terms,
)

__all__ = [
    "TERMS",
    "Called",
    "Failure",
    "Misfit",
    "Observed",
    "ParsedOption",
    "Sketch",
    "Terms",
    "Weight",
]

# The innermost line first.
Lines = tuple[Location, ...]


class Failure(NamedTuple):
    """An error that nothing caught."""

    kind: str
    text: str
    lines: Lines


@dataclass(frozen=True, slots=True, kw_only=True)
class Misfit:
    """How a file's weights and a model differ."""

    path: str | None
    lines: Lines
    model: ModelIndex
    # Where the weights are in the file, if the program passed them on as they are.
    place: str | None
    # By the model's names: the file's shape, and the model's.
    sizes: dict[str, tuple[Dims, Dims]]
    missing: tuple[str, ...]
    unexpected: tuple[str, ...]
    # By the file's names: the model's, where they differ.
    renames: dict[str, str]
    # Whether some were paired by their shapes alone.
    is_guess: bool
    kept_names: tuple[str, ...]
    # The names that a loader raised an error for.
    demanded: frozenset[str]
    # The lines that built the tensors which differ, or else any of the model's.
    built: tuple[Lines, ...]

    @property
    def gap(self) -> int:
        axes = (
            a != b for held, wanted in self.sizes.values() for a, b in zip_longest(held, wanted)
        )
        return sum(axes) + 2 * (len(self.missing) + len(self.unexpected) + len(self.renames))

    @property
    def moves_a_layer(self) -> bool:
        """Whether a guess takes a layer out of its numbered block, and so makes another model."""
        for old, new in self.renames.items() if self.is_guess else ():
            parts = old.split(".")
            for at, (one, other) in enumerate(zip(parts, new.split("."), strict=False)):
                block = ".".join(parts[: at + 1]) + "."
                is_renumbered = one != other and one.isdigit() and other.isdigit()
                if is_renumbered and any(name.startswith(block) for name in self.kept_names):
                    return True
        return False


def misfit_of(
    fit: Fit,
    path: str | None,
    lines: Lines,
    place: str | None,
    demanded: frozenset[str],
    built: dict[str, Lines],
) -> Misfit:
    pairs = fit.partners()
    sizes = {
        wanted.name: (tensor.view.shape, wanted.shape)
        for tensor, wanted in pairs.items()
        if wanted.shape not in (None, tensor.view.shape) and wanted.shape is not None
    }
    paired = {wanted.name for wanted in pairs.values()}
    missing = tuple(name for name in fit.model.tensors if name not in paired)
    renames = {t.name: wanted.name for t, wanted in pairs.items() if t.name != wanted.name}
    stacks = [built[name] for name in (*sizes, *missing, *renames.values()) if name in built]
    return Misfit(
        path=path,
        lines=lines,
        model=fit.model,
        place=place,
        sizes=sizes,
        missing=missing,
        unexpected=tuple(name for name, t in fit.weights.tensors.items() if t not in pairs),
        renames=renames,
        is_guess=any(claim.cost is Cost.GUESS for claim in fit.claims),
        kept_names=tuple(name for name in fit.weights.tensors if name not in renames),
        demanded=demanded,
        built=tuple(dict.fromkeys(stacks or built.values())),
    )


@dataclass(slots=True)
class Observed:
    parsers: list[ParsedOptions] = field(default_factory=list)
    # Each checkpoint that the program tried to read, with the lines that did, and those it got.
    reads: dict[str, Lines] = field(default_factory=dict)
    opened_checkpoints: set[str] = field(default_factory=set)
    # The checkpoints that it looked for in vain.
    absent: set[str] = field(default_factory=set)
    # The files that it unpickled as it is, whatever they may run.
    unpickled: set[str] = field(default_factory=set)
    saved: set[str] = field(default_factory=set)
    # A file that it was not allowed to unpickle.
    refused: str | None = None
    sources: dict[str, None] = field(default_factory=dict)
    opened: dict[str, None] = field(default_factory=dict)
    libraries: dict[str, None] = field(default_factory=dict)
    misfits: list[Misfit] = field(default_factory=list)
    # By the kind of a witness's facts: the stacks of the lines that it is about.
    witnessed: dict[str, list[Lines]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    accounts: list[Account] = field(default_factory=list)
    # By process.
    first_calls: dict[int, list[Called]] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    calls: int = 0
    steps: int = 0
    trains: bool = False
    has_shown_enough: bool = False

    @property
    def outputs(self) -> list[Called]:
        """The first calls of all processes, in an order that does not depend on their timing."""
        by_process = sorted(self.first_calls.values(), key=lambda calls: repr(calls[0]["inputs"]))
        return [call for calls in by_process for call in calls]
