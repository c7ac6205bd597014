"""Minimum, maximum, mean, deviation and a histogram, from one pass."""

import math

import numpy as np

from checkpoint_doctor.core.index import View
from checkpoint_doctor.core.progress import Advance, Progress
from checkpoint_doctor.core.results.files import Statistics
from checkpoint_doctor.values import gather
from checkpoint_doctor.values.arrays import Array, widened
from checkpoint_doctor.values.boxes import slabs
from checkpoint_doctor.values.engine import Engine
from checkpoint_doctor.values.threads import run_all

BINS = 8
_FINE_BINS = 4096
_MOST_ELEMENTS = 1 << 17
# Keeps sums and squares of float64 values finite.
_LARGEST = 1e150


class _Histogram:
    """Fine bins whose range doubles whenever a value falls outside, since it is not known ahead."""

    def __init__(self, low: float, high: float) -> None:
        self.low = low
        self.width = (high - low or abs(low) * 1e-6 or 1e-30) / (_FINE_BINS - 1) or 5e-324
        self.counts = np.zeros(_FINE_BINS, np.int64)

    def add(self, numbers: Array, low: float, high: float) -> None:
        while low < self.low or high > self.low + self.width * _FINE_BINS:
            halved = self.counts.reshape(-1, 2).sum(axis=1)
            downward = low < self.low
            self.counts = np.pad(halved, (len(halved), 0) if downward else (0, len(halved)))
            if downward:
                self.low -= self.width * _FINE_BINS
            self.width *= 2
        places = ((numbers - self.low) / self.width).astype(np.int64)
        self.counts += np.bincount(places.clip(0, _FINE_BINS - 1), minlength=_FINE_BINS)

    def coarse(self, low: float, high: float) -> tuple[int, ...]:
        centres = self.low + (np.arange(_FINE_BINS) + 0.5) * self.width
        share = (centres - low) / (high - low) if high > low else np.zeros(_FINE_BINS)
        places = (share * BINS).clip(0, BINS - 1).astype(np.int64)
        return tuple(map(int, np.bincount(places, self.counts, BINS)))


def statistics(view: View, engine: Engine) -> Statistics | None:
    """Describe the finite values, or a complex tensor's magnitudes. None if there are none."""
    view = gather.distinct_values(view)
    count = zeros = 0
    low, high, mean, squares = math.inf, -math.inf, 0.0, 0.0
    histogram = None
    for box in slabs(view.shape, _MOST_ELEMENTS):
        numbers = widened(gather.read_box(view, box, engine), view.dtype)
        numbers = np.abs(numbers) if numbers.dtype.kind == "c" else numbers
        numbers = numbers[np.isfinite(numbers)].astype(np.float64)
        if not len(numbers):
            continue
        low, high = min(low, float(numbers.min())), max(high, float(numbers.max()))
        bounds = max(min(low, _LARGEST), -_LARGEST), min(max(high, -_LARGEST), _LARGEST)
        numbers.clip(*bounds, out=numbers)
        histogram = histogram or _Histogram(*bounds)
        histogram.add(numbers, *bounds)
        zeros += len(numbers) - int(np.count_nonzero(numbers))
        # Chan's update, which stays accurate where the mean dwarfs the deviation.
        shift, total = float(numbers.mean()) - mean, count + len(numbers)
        squares += float(numbers.var()) * len(numbers) + shift**2 * (count / total) * len(numbers)
        mean += shift * len(numbers) / total
        count = total
    if histogram is None:
        return None
    return Statistics(
        minimum=low,
        maximum=high,
        mean=mean,
        deviation=min(math.sqrt(squares / count), _LARGEST),
        zero_share=zeros / count,
        histogram=histogram.coarse(*bounds),
    )


def statistics_of_all(
    views: list[View], engine: Engine, progress: Progress
) -> dict[View, Statistics | None]:
    found = {}

    def work(view: View, advance: Advance) -> None:
        found[view] = statistics(view, engine)
        advance(view.size_bytes)

    with progress("statistics", sum(view.size_bytes for view in views)) as advance:
        run_all(work, views, engine.jobs, advance)
    return found
