"""Goes through a run's saves in order, and says where it went wrong."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from checkpoint_doctor.config.options import Options
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.findings import Finding, Severity
from checkpoint_doctor.core.index import Tensor
from checkpoint_doctor.core.keys import outline
from checkpoint_doctor.core.policy import Selection
from checkpoint_doctor.core.progress import Advance
from checkpoint_doctor.core.results.files import FileReport
from checkpoint_doctor.core.results.timeline import LayerHistory, TimelineReport
from checkpoint_doctor.core.series import Point, Series, least_moved
from checkpoint_doctor.diagnosis.neighbours import Neighbours
from checkpoint_doctor.diagnosis.resuming import ONLY_FILES
from checkpoint_doctor.diagnosis.series import records
from checkpoint_doctor.diagnosis.series.measure import read_save
from checkpoint_doctor.diagnosis.series.order import SaveOrder
from checkpoint_doctor.diagnosis.series.resumable import obstacles
from checkpoint_doctor.diagnosis.summary import file_report
from checkpoint_doctor.rules.diagnose import as_finding
from checkpoint_doctor.rules.registry import RULES
from checkpoint_doctor.rules.values.non_finite import NonFiniteValues
from checkpoint_doctor.values.engine import Engine


@dataclass(slots=True)
class _Examined:
    report: FileReport
    point: Point | None
    selection: Selection
    # For the keys of its findings that are an optimizer's state: the layers they may belong to.
    owners: dict[str, tuple[str, ...]]
    # What would keep training from going on from it.
    obstacles: tuple[Finding, ...]


def follow(
    order: SaveOrder, options_for: Callable[[str], Options], engine: Engine, advance: Advance
) -> TimelineReport:
    run = [save.records for save in order.saves]
    losses, rates = records.column(records.LOSSES, run), records.column(records.RATES, run)
    examined = _examine(order, losses, options_for, engine, advance)
    sound = [save for save in examined if save.point is not None]
    series = [save.point for save in sound if save.point is not None]
    for at, save in enumerate(sound):
        _name_the_layers(save, series, at)
    spoiled = _judge(sound, series)
    before = examined[: examined.index(sound[spoiled])] if spoiled is not None else examined
    _report_incomplete_saves(sound)
    good = [save for save in before if save.point and not _has_problems(save.report)]
    last_good, notes = _last_resumable(good)
    return TimelineReport(
        command="timeline",
        files=tuple(save.report for save in examined),
        last_good=last_good,
        unit=order.unit,
        steps=tuple(order.steps),
        losses=tuple(losses),
        learning_rates=tuple(rates),
        layers=_histories([save.point for save in examined]),
        notes=(*order.notes, *_unexamined(series), *notes, ONLY_FILES),
    )


def _examine(
    order: SaveOrder,
    losses: Sequence[float | None],
    options_for: Callable[[str], Options],
    engine: Engine,
    advance: Advance,
) -> list[_Examined]:
    examined: list[_Examined] = []
    by_name_pattern = Counter(outline(save.path) for save in order.saves)
    earlier: dict[str, Tensor] = {}
    before, neighbours = None, Neighbours()
    with ExitStack() as earlier_files:
        for save, step, loss in zip(order.saves, order.steps, losses, strict=True):
            options, point = options_for(save.path), Point(path=save.path, step=step, loss=loss)
            with ExitStack() as files:
                reading = read_save(save, point, earlier, options, engine, files)
                report = file_report(
                    reading.subject, reading.diagnoses, options.selection, list_tensors=False
                )
                keys = {key for finding in report.findings for key in finding.keys}
                owners = {key: names for key, names in reading.owners.items() if key in keys}
                report = replace(report, path=save.path, extras={}, metadata={})
                found = obstacles(save, options, neighbours) if reading.point else ()
                examined.append(_Examined(report, reading.point, options.selection, owners, found))
                if reading.point is not None:
                    if before is not None:
                        _refuse_two_runs(before, point, by_name_pattern)
                    earlier_files.close()
                    earlier_files.push(files.pop_all())
                    earlier, before = reading.weights, point
            advance(1)
    return examined


def _refuse_two_runs(before: Point, point: Point, by_name_pattern: Counter[str]) -> None:
    """Two series of files that have different weights at one step are not one run."""
    if point.step is None or point.step != before.step:
        return
    paths = before.path, point.path
    is_apart = len(set(map(os.path.dirname, paths))) > 1 or len(set(map(outline, paths))) > 1
    finite = (layer for layer in point.layers.values() if math.isfinite(layer.norm))
    differs = any(layer.distance != 0 for layer in finite)
    if is_apart and differs and all(by_name_pattern[outline(path)] > 1 for path in paths):
        raise DoctorError(
            f"{before.path} and {point.path} have different weights at the same step, so they "
            "belong to two runs or two models. Name the folder of one, or a glob for its files."
        )


def _report_incomplete_saves(sound: Sequence[_Examined]) -> None:
    """Many runs save weights alone on purpose, or prune old optimizers. Those raise no alarm."""
    by_name_pattern: dict[str, list[_Examined]] = {}
    for save in sound:
        by_name_pattern.setdefault(outline(save.report.path), []).append(save)
    for alike in by_name_pattern.values():
        saves = list(dropwhile(lambda save: save.obstacles, alike))
        whole = [at for at, save in enumerate(saves) if not save.obstacles]
        # Some save the optimizer only every so often.
        gaps = {later - at for at, later in pairwise(whole)}
        period = gaps.pop() if len(gaps) == 1 and len(whole) > 2 else 1
        for save in saves[::period]:
            if not _has_problems(save.report):
                save.report = replace(save.report, findings=save.report.findings + save.obstacles)


def _last_resumable(good: Sequence[_Examined]) -> tuple[str | None, list[str]]:
    """Return the last good checkpoint, with what must be said about that choice."""
    if not good:
        return None, []
    best = next((save for save in reversed(good) if not save.obstacles), good[-1])
    if not good[-1].obstacles:
        return best.report.path, []
    last, cause = good[-1].report.path, good[-1].obstacles[0].message
    return best.report.path, [f"{last} has sound weights, but cannot be resumed from: {cause}"]


def _has_problems(report: FileReport) -> bool:
    return any(finding.severity is not Severity.INFO for finding in report.findings)


def _name_the_layers(save: _Examined, series: Series, at: int) -> None:
    """Layers of one shape may own a state equally well. The run shows which of them stalled."""
    findings = list(save.report.findings)
    for number, finding in enumerate(findings):
        if isinstance(finding.facts, NonFiniteValues) and save.owners.keys() >= set(finding.keys):
            owners = tuple(least_moved(series, at, save.owners[key]) for key in finding.keys)
            findings[number] = replace(finding, facts=finding.facts.replace(owners=owners))
    save.report = replace(save.report, findings=tuple(findings))


def _judge(sound: Sequence[_Examined], series: Series) -> int | None:
    """Add the run's findings. Return the first point that they spoil, with all that follow it."""
    checks = [(rule.name, rule.series) for rule in RULES.values() if rule.series]
    found = [(at, name, diagnosis) for name, check in checks for at, diagnosis in check(series)]
    found.sort(key=lambda item: item[0])
    spoiled = None
    for at, rule, diagnosis in found:
        save = sound[at]
        finding = save.selection.narrow(as_finding(rule, diagnosis))
        if finding is None:
            save.report = replace(save.report, suppressed=save.report.suppressed + 1)
            continue
        save.report = replace(save.report, findings=(*save.report.findings, finding))
        spoiled = at if spoiled is None else spoiled
    return spoiled


def _histories(points: Sequence[Point | None]) -> tuple[LayerHistory, ...]:
    histories = []
    for name in dict.fromkeys(name for point in points if point for name in point.layers):
        found = [point.layers.get(name) if point else None for point in points]
        histories.append(
            LayerHistory(
                name=name,
                key=next(layer.key for layer in found if layer),
                norms=tuple(layer.norm if layer else None for layer in found),
                distances=tuple(layer.distance if layer else None for layer in found),
            )
        )
    return tuple(histories)


def _unexamined(series: Series) -> list[str]:
    if len(series) < 2:
        return ["It takes two readable checkpoints to see how the layers move."]
    notes = []
    for before, point in pairwise(series):
        if before.layers.keys().isdisjoint(point.layers):
            notes.append(
                f"{point.path} shares no layer with {before.path}, so they were not compared."
            )
    distances = [layer.distance for point in series for layer in point.layers.values()]
    if not notes and not any(distances):
        notes.append("No layer moved at all: every checkpoint has the same weights.")
    if not any(count for point in series for count in point.optimizer_steps.values()):
        notes.append("No optimizer that counts its steps is stored, so a reset would not be seen.")
    return notes
