"""metric_sums.npz: each metric's additive statistics, summed by issue date.

They follow from forecasts.parquet, and let a leaderboard rank by any metric without reading it.
"""

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from bench.metrics.forecast import Forecast, Observations
from bench.metrics.registry import METRICS, Metric
from bench.storage.result import Result

METRIC_SUMS_FILE = "metric_sums.npz"
TRANSITION_KEY = "transition_table"
SIZE_KEY = "forecast_file_size"  # the sums are ignored if forecasts.parquet was rewritten


def compute_metric_sums(
    forecast: Forecast, references: Mapping[str, Forecast], observations: Observations, issue_days: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the distinct `issue_days`, and sums of shape (day, 2, cell) under "METRIC" and "METRIC/reference"."""
    days, day_indexes = np.unique(issue_days, return_inverse=True)
    sums = {"issue_days": days, "sample_counts": np.bincount(day_indexes)}
    for metric in METRICS:
        for name, scored in ((metric.name, forecast), (f"{metric.name}/reference", references.get(metric.reference))):
            if scored is not None:
                sums[name] = metric.compute_statistics(scored, observations).sum_by_group(day_indexes, len(days))
    return sums


def encode_metric_sums(
    sums_by_partition: Mapping[str, Mapping[str, np.ndarray]], transition_table: np.ndarray | None, forecast_file: bytes
) -> bytes:
    """Return the file's content, with the table behind the reference probabilities."""
    arrays = {
        f"{partition}/{name}": array for partition, sums in sums_by_partition.items() for name, array in sums.items()
    }
    arrays[SIZE_KEY] = np.array(len(forecast_file))
    if transition_table is not None:
        arrays[TRANSITION_KEY] = transition_table
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def read_metric_sums(result: Result, partition: str, metric: Metric, *, reference: bool = False) -> np.ndarray | None:
    """Return the stored sums of the forecast or of the metric's `reference`, or None if they must be computed."""
    name = f"{partition}/{metric.name}/reference" if reference else f"{partition}/{metric.name}"
    return _read_array(result, name)


def read_issue_days(result: Result, partition: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a partition's distinct issue days, in days since 1970-01-01, and the number of samples on each."""
    days = _read_array(result, f"{partition}/issue_days")
    counts = _read_array(result, f"{partition}/sample_counts")
    if days is None or counts is None:
        return np.unique(result.read_forecasts(partition, ["issued"])["issued"].to_physical(), return_counts=True)
    return days, counts


def read_transition_table(result: Result) -> np.ndarray | None:
    """Return the reference probabilities, of shape (month, current class, class). Formats 1 and 2 have none."""
    return _read_array(result, TRANSITION_KEY, depends_on_forecasts=False)


def _read_array(result: Result, name: str, *, depends_on_forecasts: bool = True) -> np.ndarray | None:
    try:
        with np.load(result.directory / METRIC_SUMS_FILE) as arrays:
            is_current = arrays[SIZE_KEY] == (result.directory / "forecasts.parquet").stat().st_size
            return arrays.get(name) if is_current or not depends_on_forecasts else None
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return None
