"""The regions and issue dates that a task forecasts, and their targets. Days count from 1970-01-01."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data.panel import Panel
from bench.protocol.task import REFERENCE_LEAD_DAYS, WINDOW_DAYS, Task

REFERENCE_SEED = 42  # of the original benchmark's loader


@dataclass(frozen=True, eq=False)
class Samples:
    """Pairs of a region and an issue date. `samples[rows]` selects some.

    Attributes:
        region_indexes: Indexes into the panel's regions, of shape (sample,).
        issue_days: Shape (sample,).
    """

    region_indexes: np.ndarray
    issue_days: np.ndarray

    def __len__(self) -> int:
        return len(self.issue_days)

    def __getitem__(self, rows: np.ndarray | slice) -> Samples:
        return Samples(self.region_indexes[rows], self.issue_days[rows])

    @classmethod
    def from_product(cls, region_indexes: np.ndarray, issue_days: np.ndarray) -> Samples:
        """Return the Cartesian product, ordered by region and then by day."""
        return cls(
            region_indexes.astype(np.int32).repeat(len(issue_days)),
            np.tile(issue_days.astype(np.int32), len(region_indexes)),
        )

    @classmethod
    def concatenate(cls, sample_sets: Sequence[Samples]) -> Samples:
        """Join `sample_sets` in their order."""
        return cls(
            np.concatenate([samples.region_indexes for samples in sample_sets]),
            np.concatenate([samples.issue_days for samples in sample_sets]),
        )

    def compute_digest(self) -> str:
        """Return a hash of the samples and their order."""
        return hashlib.sha256(np.array([self.region_indexes, self.issue_days], np.int32).data).hexdigest()[:16]


def get_current_values(panel: Panel, samples: Samples) -> np.ndarray:
    """Return the last observation on or before each issue date, of shape (sample,)."""
    return get_observed_values(panel, samples, 0)


def get_observed_values(panel: Panel, samples: Samples, horizon: int) -> np.ndarray:
    """Return the observation `horizon` weeks after the current one, of shape (sample,)."""
    return panel.get_observations(samples.region_indexes, panel.get_week_index(samples.issue_days) + horizon)


def get_observed_series(panel: Panel, samples: Samples, horizon_count: int) -> np.ndarray:
    """Return the observations of the weeks after each issue date, of shape (sample, horizon_count)."""
    return panel.get_observations(
        samples.region_indexes[:, None],
        panel.get_week_index(samples.issue_days)[:, None] + np.arange(1, horizon_count + 1),
    )


def get_last_target_day(panel: Panel, issue_days: np.ndarray, horizon_count: int) -> np.ndarray:
    """Return the day of the observation at the last horizon, for each of `issue_days`."""
    return issue_days - panel.get_observation_age(issue_days) + 7 * horizon_count


def is_complete(panel: Panel, samples: Samples, horizon_count: int) -> np.ndarray:
    """Return a mask of the samples whose current observation and `horizon_count` targets all exist."""
    week_count = panel.observations.shape[1]
    # The padding gives a False column to issue dates before and after the panel's weeks.
    is_observed = np.pad(~np.isnan(panel.observations), ((0, 0), (1, horizon_count + 1)))
    has_all_horizons = np.logical_and.reduce(
        [is_observed[:, horizon : horizon + week_count + 2] for horizon in range(horizon_count + 1)]
    )
    padded_week_indexes = np.clip(panel.get_week_index(samples.issue_days) + 1, 0, week_count + 1)
    return has_all_horizons[samples.region_indexes, padded_week_indexes]


def make_weekly_samples(task: Task, panel: Panel, first_day: int, last_day: int, last_target_day: int) -> Samples:
    """Return every region on every publication day from `first_day` to `last_day`, both inclusive.

    Issue dates with a target after `last_target_day` are excluded.
    """
    days = np.arange(first_day, last_day + 1)
    days = days[
        (panel.get_observation_age(days) == task.target.publication_lag)
        & (get_last_target_day(panel, days, task.horizon_count) <= last_target_day)
    ]
    return Samples.from_product(np.arange(len(panel.region_ids)), days)


def make_period_samples(task: Task, panel: Panel, period: str) -> Samples:
    """Return the samples of `period`, incomplete ones included, ordered by region and then by day."""
    first_day, last_day = task.periods.get_days(period)
    if task.sampling == "weekly":
        first_window_end = task.periods.get_days("train")[0] + WINDOW_DAYS - 1
        return make_weekly_samples(task, panel, max(first_day, first_window_end), last_day, last_day)
    # Reference sampling: consecutive windows that do not overlap, from a random offset per region.
    region_count = len(panel.region_ids)
    day_count = last_day - first_day + 1
    offsets = np.random.RandomState(REFERENCE_SEED).randint(1, WINDOW_DAYS, region_count)
    grid = Samples.from_product(np.arange(region_count), np.arange(0, day_count, WINDOW_DAYS))
    window_starts = (grid.issue_days + offsets[grid.region_indexes]).astype(np.int32)
    samples = Samples(grid.region_indexes, first_day + window_starts + WINDOW_DAYS - 1)
    return samples[window_starts < day_count - WINDOW_DAYS - REFERENCE_LEAD_DAYS]
