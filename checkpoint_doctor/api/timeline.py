"""A training run's checkpoints, in order."""

from collections.abc import Iterable
from dataclasses import replace

from checkpoint_doctor.config.find import config_for
from checkpoint_doctor.config.options import Names, as_tuple
from checkpoint_doctor.config.settings import path_matches
from checkpoint_doctor.core.errors import DoctorError
from checkpoint_doctor.core.progress import Progress, silent
from checkpoint_doctor.core.results.timeline import TimelineReport
from checkpoint_doctor.core.text import list_text
from checkpoint_doctor.diagnosis.discover import Discovery
from checkpoint_doctor.diagnosis.series.follow import follow
from checkpoint_doctor.diagnosis.series.order import in_order
from checkpoint_doctor.diagnosis.series.saves import saves_among
from checkpoint_doctor.files.locate import PathArgument
from checkpoint_doctor.values.devices import engine_for


def timeline(
    paths: PathArgument | Iterable[PathArgument],
    *,
    key: str | None = None,
    exclude: Names = (),
    select: Names = (),
    ignore: Names = (),
    fail_on: str | None = None,
    config: PathArgument | None = None,
    isolated: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> TimelineReport:
    """Follow a training run through its checkpoints, and name the last good one.

    DoctorError means that the job could not be done, or that the paths hold no checkpoint.
    """
    configuration = config_for(locals())
    patterns = as_tuple(exclude)
    discovery = Discovery(excludes=lambda p: path_matches(patterns, p, "."), force_exclude=True)
    labels = discovery.search(paths)
    saves, strays = saves_among(discovery.sorted_targets())
    if not saves:
        raise DoctorError(
            f"There is no checkpoint with weights in {list_text(labels)}. Name "
            "the folder of a training run, or its files."
        )
    order = in_order(saves)
    with progress("reading", len(order.saves)) as advance:
        report = follow(
            order,
            lambda path: replace(configuration.options_for(path), model=None, only=()),
            engine_for(jobs=jobs),
            advance,
        )
    notes = [f"Not examined, since they go with no weights: {list_text(strays)}."] if strays else []
    return replace(report, fail_on=configuration.fail_on, notes=(*report.notes, *notes))
