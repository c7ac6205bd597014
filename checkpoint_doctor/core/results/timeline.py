"""What `timeline` returns."""

from dataclasses import dataclass

from checkpoint_doctor.core.results.files import Report


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerHistory:
    """One tensor through a run, with an entry for each checkpoint; None where it is not known."""

    name: str
    key: str
    norms: tuple[float | None, ...]
    # From the last readable checkpoint before.
    distances: tuple[float | None, ...]


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class TimelineReport(Report):
    """The result of `timeline`. The files are in training order, as are the numbers."""

    last_good: str | None
    # What `steps` count: `step` or `epoch`.
    unit: str
    steps: tuple[int | None, ...]
    losses: tuple[float | None, ...]
    learning_rates: tuple[float | None, ...]
    layers: tuple[LayerHistory, ...]
    notes: tuple[str, ...] = ()
