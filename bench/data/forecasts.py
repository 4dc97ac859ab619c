"""An archive of weather forecasts as a dense, memory-mapped array."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

METADATA_FILE = "forecasts.json"
VALUES_FILE = "forecast_values.npy"


@dataclass(frozen=True, eq=False)
class ForecastArchive:
    """The runs of a weather forecast, as means over any ensemble members.

    Attributes:
        issue_days: The day on which each run was issued, ascending, of shape (run,).
        delay_days: The days from a run's issue date until it is published.
        predictors: The names of the forecast's numeric columns.
        values: Shape (run, region, predictor, lead time in days minus 1).
    """

    issue_days: np.ndarray
    delay_days: int
    predictors: list[str]
    values: np.ndarray

    @classmethod
    def open(cls, directory: Path) -> ForecastArchive | None:
        """Return the archive in a panel's cache directory, or None if it has none."""
        if not (directory / METADATA_FILE).exists():
            return None
        metadata = json.loads((directory / METADATA_FILE).read_text())
        values = np.asarray(np.load(directory / VALUES_FILE, mmap_mode="r"))
        return cls(np.array(metadata["issue_days"]), metadata["delay_days"], metadata["predictors"], values)

    @property
    def max_lead_days(self) -> int:
        return int(self.values.shape[3])

    @cached_property
    def last_lead_days(self) -> np.ndarray:
        """The longest lead time at which each run has a value for each region, or 0, of shape (run, region)."""
        leads = np.arange(1, self.max_lead_days + 1, dtype=np.int16)
        return np.array([(~np.isnan(run).all(axis=1) * leads).max(axis=1) for run in self.values])

    @cached_property
    def _latest_run_indexes(self) -> np.ndarray:
        run_indexes = np.arange(len(self.issue_days), dtype=np.int32)[:, None]
        return np.maximum.accumulate(np.where(self.last_lead_days > 0, run_indexes, -1))

    def find_runs(self, region_indexes: np.ndarray, issue_days: np.ndarray) -> np.ndarray:
        """Return the index of each sample's last published run, or -1 if that covers no day after the issue date."""
        newest_indexes = np.searchsorted(self.issue_days + self.delay_days, issue_days, side="right") - 1
        run_indexes = np.where(newest_indexes >= 0, self._latest_run_indexes[newest_indexes, region_indexes], -1)
        last_valid_days = self.issue_days[run_indexes] + self.last_lead_days[run_indexes, region_indexes]
        return np.where(last_valid_days > issue_days, run_indexes, -1)
