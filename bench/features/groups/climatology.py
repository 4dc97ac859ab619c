"""Rolling means of daily series, and their anomalies from each region's climatology in the training period."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.data.dates import get_day_of_year

MIN_VALID_FRACTION = 0.8  # of the days in a mean
FORTNIGHT_COUNT = 26  # per year
SMOOTHING_WEIGHTS = {-2: 1, -1: 2, 0: 3, 1: 2, 2: 1}  # by offset in fortnights
MIN_STANDARD_DEVIATION = 0.01
MAX_ANOMALY = 6  # in standard deviations

# From region indexes and day indexes, which broadcast together, to the values there.
SeriesFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class RollingMean:
    """Trailing means of `daily`, of shape (region, day), in constant time for any window length."""

    def __init__(self, daily: np.ndarray):
        is_valid = ~np.isnan(daily)
        self._sums = np.zeros((len(daily), daily.shape[1] + 1))
        np.cumsum(np.where(is_valid, daily, 0), axis=1, dtype=float, out=self._sums[:, 1:])
        self._counts = None if is_valid.all() else np.pad(is_valid.cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))

    def compute(self, region_indexes: np.ndarray, day_indexes: np.ndarray, length: int | np.ndarray) -> np.ndarray:
        """Return the float32 means of the `length` days that end at `day_indexes`. The arguments broadcast together.

        A mean is NaN if under MIN_VALID_FRACTION of its days have a value.
        """
        width = self._sums.shape[1]
        row_offsets = region_indexes * width
        end = row_offsets + np.clip(day_indexes + 1, 0, width - 1)
        start = row_offsets + np.clip(day_indexes - length + 1, 0, width - 1)
        count = end - start if self._counts is None else self._counts.take(end) - self._counts.take(start)
        mean = (self._sums.take(end) - self._sums.take(start)) / np.maximum(count, 1)
        return np.where(count >= MIN_VALID_FRACTION * length, mean, np.nan).astype(np.float32)

    def make_series(self, length: int) -> SeriesFunction:
        """Return the series of means over `length` days."""
        return lambda region_indexes, day_indexes: self.compute(region_indexes, day_indexes, length)

    def make_cube_root_series(self, length: int) -> SeriesFunction:
        """Return the series of cube roots of the means over `length` days."""

        def compute_cube_root(region_indexes: np.ndarray, day_indexes: np.ndarray) -> np.ndarray:
            # In float32 the last bit of the root depends on the processor, and so would the fitted trees.
            return np.cbrt(self.compute(region_indexes, day_indexes, length), dtype=float).astype(np.float32)

        return compute_cube_root


def get_fortnight(days: np.ndarray) -> np.ndarray:
    """Return the index of each day's fortnight in its year. Days count from 1970-01-01."""
    return np.minimum((get_day_of_year(days) - 1) // 14, FORTNIGHT_COUNT - 1)


def fit_climatology(
    series: SeriesFunction, region_count: int, first_day: int, training_days: tuple[int, int]
) -> np.ndarray:
    """Return the mean and standard deviation of a series, of shape (2, region_count, fortnight).

    The series is sampled once a fortnight from the first to the last of `training_days`. Its day indexes count from
    `first_day`.
    """
    days = np.arange(training_days[0], training_days[1] + 1)
    days = days[(get_day_of_year(days) - 1) % 14 == 7]
    fortnights = get_fortnight(days)
    half_year = FORTNIGHT_COUNT // 2
    offsets = (fortnights[:, None] - np.arange(FORTNIGHT_COUNT) + half_year) % FORTNIGHT_COUNT - half_year
    weights = np.sum(
        [weight * (offsets == offset) for offset, weight in SMOOTHING_WEIGHTS.items()], axis=0, dtype=float
    )
    values = series(np.arange(region_count)[:, None], days - first_day).astype(float)
    total_weight = (~np.isnan(values)) @ weights
    total_weight[total_weight == 0] = np.nan
    mean = np.nan_to_num(values) @ weights / total_weight
    # Deviations are taken from each fortnight's own mean, or the seasonal cycle would count as variance.
    standard_deviation = np.sqrt(np.nan_to_num(values - mean[:, fortnights]) ** 2 @ weights / total_weight)
    return np.array([mean, standard_deviation], np.float32)


class Climatology:
    """The `mean` and `standard_deviation` of a series, each of shape (region, fortnight)."""

    def __init__(self, mean: np.ndarray, standard_deviation: np.ndarray):
        self.mean = mean
        self.standard_deviation = np.maximum(standard_deviation, MIN_STANDARD_DEVIATION)

    def compute_anomaly(self, values: np.ndarray, region_indexes: np.ndarray, fortnights: np.ndarray) -> np.ndarray:
        """Return the z-scores of `values`, clipped at MAX_ANOMALY. All arrays have shape (sample,)."""
        cells = region_indexes, fortnights
        return np.clip((values - self.mean[cells]) / self.standard_deviation[cells], -MAX_ANOMALY, MAX_ANOMALY)


@dataclass(frozen=True, eq=False)
class ClimatologyStore:
    """The climatology of each series behind the features.

    Attributes:
        arrays: By series name, the mean and standard deviation, of shape (2, region, fortnight).
        has_region: Which regions are fitted, of shape (region,).
        training_days: The first and last day to fit on. None once the store is fitted.
    """

    arrays: dict[str, np.ndarray]
    has_region: np.ndarray
    training_days: tuple[int, int] | None = None

    def get_climatology(self, name: str, series: SeriesFunction, block: slice, first_day: int) -> Climatology:
        """Return the climatology of a block of regions, after fitting it to `series` if the store is being fitted."""
        if self.training_days:
            if name not in self.arrays:
                self.arrays[name] = np.full((2, len(self.has_region), FORTNIGHT_COUNT), np.nan, np.float32)
            region_count = len(self.has_region[block])
            self.arrays[name][:, block] = fit_climatology(series, region_count, first_day, self.training_days)
        return Climatology(*self.arrays[name][:, block])
