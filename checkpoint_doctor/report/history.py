"""Arranges a run for showing: layers as rows, and each cause once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.core.keys import module_of
from checkpoint_doctor.core.results.timeline import LayerHistory, TimelineReport
from checkpoint_doctor.report.folding import finding_kind

Numbers = Sequence[float | None]


class Row(NamedTuple):
    name: str
    norms: Numbers
    # The distance from the checkpoint before, as a share of the larger of the two norms.
    moved: Numbers
    is_named_by_a_finding: bool


class HistoryEvent(NamedTuple):
    at: int
    finding: Finding
    # How many later checkpoints have a finding of the same kind.
    repeats: int


def events(report: TimelineReport, everything: bool) -> list[HistoryEvent]:
    alike: dict[object, list[tuple[int, Finding]]] = {}
    for at, file in enumerate(report.files):
        for number, finding in enumerate(file.findings):
            kind = (at, number) if everything else finding_kind(finding)
            alike.setdefault(kind, []).append((at, finding))
    return [HistoryEvent(*found[0], len({at for at, _ in found}) - 1) for found in alike.values()]


def bad_points(report: TimelineReport) -> list[bool]:
    return [any(f.severity is not Severity.INFO for f in file.findings) for file in report.files]


def spoiled_points(report: TimelineReport) -> list[bool]:
    """Whatever follows the last good checkpoint is spoiled, with a finding of its own or not."""
    paths = [file.path for file in report.files]
    last = -1 if report.last_good is None else paths.index(report.last_good)
    return [is_bad or at > last for at, is_bad in enumerate(bad_points(report))]


def rows(report: TimelineReport, most: int | None) -> list[Row]:
    """Past `most` rows, tensors are merged by module, except those in the first finding."""
    names = {name for event in events(report, False)[:1] for name in _named_by(event.finding)}
    named = {layer.name for layer in report.layers if not names.isdisjoint((layer.name, layer.key))}
    groups: dict[str, list[LayerHistory]] = {}
    for fold in (None, False, True):
        groups = {}
        for layer in report.layers:
            is_alone = fold is None or layer.name in named
            name = layer.name if is_alone else module_of(layer.name, fold_layers=bool(fold))
            groups.setdefault(name, []).append(layer)
        if most is None or len(groups) <= most:
            break
    return [_row(name, layers, name in named) for name, layers in groups.items()]


def _named_by(finding: Finding) -> list[str]:
    """Return its first keys, and the layers that its facts single out."""
    owners = [name for names in getattr(finding.facts, "owners", ())[:4] for name in names[:4]]
    return [*finding.keys[:4], getattr(finding.facts, "layer", ""), *owners]


def together(columns: Sequence[Numbers]) -> list[float | None]:
    """Return the norm of several tensors as one, from each one's norms."""
    known = ([n for n in norms if n is not None] for norms in zip(*columns, strict=True))
    return [math.hypot(*norms) if norms else None for norms in known]


def _row(name: str, layers: list[LayerHistory], is_named: bool) -> Row:
    norms, moved, before = together([layer.norms for layer in layers]), list[float | None](), 0.0
    for norm, distance in zip(norms, together([layer.distances for layer in layers]), strict=True):
        moved.append(distance and distance / (max(norm or 0.0, before) or math.inf))
        before = before if norm is None else norm
    return Row(name, norms, moved, is_named)


def heights(numbers: Numbers, *, from_zero: bool = False) -> list[float | None]:
    """Scale finite numbers to 0..1; by their logarithm if they span a hundredfold."""
    finite = [n for n in numbers if n is not None and math.isfinite(n)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    if is_logarithmic(numbers) and not from_zero:
        numbers = [n and math.log(n) if n is None or math.isfinite(n) else n for n in numbers]
        low, high = math.log(low), math.log(high)
    low = min(low, 0.0) if from_zero else low
    span = high / 2 - low / 2
    flat = 0.5 if high else 0.0
    return [
        n if n is None or not math.isfinite(n) else (n / 2 - low / 2) / span if span else flat
        for n in numbers
    ]


def is_logarithmic(numbers: Numbers) -> bool:
    finite = [n for n in numbers if n is not None and math.isfinite(n)]
    return bool(finite) and 0 < 100 * min(finite) < max(finite)


def span_text(numbers: Numbers) -> str:
    known = [f"{number:.3g}" for number in numbers if number is not None]
    return " to ".join(dict.fromkeys(known[:1] + known[-1:]))


def point_text(report: TimelineReport, at: int) -> str:
    step = report.steps[at]
    return report.files[at].path + ("" if step is None else f" ({report.unit} {step:,})")


def verdict(report: TimelineReport) -> tuple[str, str]:
    """Return what became of the run, and the sentence that names the last good checkpoint."""
    bad, paths = bad_points(report), [file.path for file in report.files]
    if report.last_good is None:
        return "Even the first checkpoint is not sound.", "There is no good checkpoint."
    last = f"Last good checkpoint: {report.last_good}"
    if not any(bad):
        suppressed = sum(file.suppressed for file in report.files)
        if suppressed:
            return f"Nothing to report ({suppressed:,} suppressed).", last
        return "The run is healthy.", last
    later = [at for at in range(paths.index(report.last_good), len(bad)) if bad[at]]
    if not later:
        return "The run ended well, but not every checkpoint is sound.", last
    return f"It goes wrong at {point_text(report, later[0])}.", last
