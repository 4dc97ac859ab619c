"""The metrics that results, MLflow, leaderboards and comparisons all read.

A metric is additive statistics per sample and a final function of their sums. So its value on any group of samples
comes from a sum, and a bootstrap replicate from a dot product.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.core.errors import require_choice
from bench.metrics.deterministic import (
    compute_macro_f1,
    compute_skill,
    divide_or_nan,
)
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.probabilistic import compute_quantile_scores, compute_ranked_probability_scores, get_event
from bench.protocol.target import to_class


@dataclass(frozen=True)
class Statistics:
    """Each sample adds its value to one cell, and 1 to that cell's count.

    Attributes:
        values: Shape (sample,), or None where only the counts matter.
        cells: Each sample's cell index, of shape (sample,), or None for a single cell.
        cell_count: The number of cells.
    """

    values: np.ndarray | None
    cells: np.ndarray | None = None
    cell_count: int = 1

    def sum_by_group(self, groups: np.ndarray, group_count: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the weighted totals and counts of each group of samples, of shape (group_count, 2, cell_count)."""
        indexes = groups if self.cells is None else groups * self.cell_count + self.cells
        size = group_count * self.cell_count
        counts = np.bincount(indexes, weights, size)
        totals = counts
        if self.values is not None:
            totals = np.bincount(indexes, self.values if weights is None else self.values * weights, size)
        return np.stack([totals, counts], dtype=float).reshape(2, group_count, self.cell_count).swapaxes(0, 1)


def compute_mean(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mean value in the last cell."""
    return divide_or_nan(totals[..., -1], counts[..., -1])


@dataclass(frozen=True)
class Metric:
    """A verification metric.

    Attributes:
        name: The value of `--metric`.
        column: The name in results, MLflow and tables. Its skill is `column` + "_skill".
        title: The name in sentences and headings.
        compute_statistics: From a forecast and the observations to additive statistics.
        finalize: From totals and counts of shape (..., cell) to the metric's values of shape (...).
        higher_is_better: True for a metric whose perfect value is 1, and False for one whose perfect value is 0.
        reference: The forecast that skill is measured against.
        uses: The part of a forecast that it scores: "values", "probabilities" or "quantiles".
        decimals: The number of decimals to show.
    """

    name: str
    column: str
    title: str
    compute_statistics: Callable[[Forecast, Observations], Statistics]
    finalize: Callable[[np.ndarray, np.ndarray], np.ndarray] = compute_mean
    higher_is_better: bool = False
    reference: str = "persistence"
    uses: str = "values"
    decimals: int = 4

    def compute(self, forecast: Forecast, observations: Observations) -> float:
        """Return the metric's value on all samples."""
        groups = np.zeros(len(observations.observed), np.intp)
        return float(self.compute_from_sums(self.compute_statistics(forecast, observations).sum_by_group(groups, 1))[0])

    def compute_from_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return the metric's values from sums of shape (..., 2, cell)."""
        return self.finalize(sums[..., 0, :], sums[..., 1, :])

    def to_loss(self, value: np.ndarray | float) -> np.ndarray:
        """Return the distance of a metric value from the perfect one."""
        return np.asarray(1 - value if self.higher_is_better else value)

    def from_loss(self, loss: float) -> float:
        """Return the metric value whose distance from the perfect one is `loss`."""
        return float(1 - loss if self.higher_is_better else loss)

    def compute_skill(self, value: np.ndarray | float, reference_value: np.ndarray | float) -> np.ndarray:
        """Return the share of the reference's loss that a forecast removes."""
        return compute_skill(self.to_loss(value), self.to_loss(reference_value))


def _compute_errors(forecast: Forecast, observations: Observations) -> np.ndarray:
    return np.asarray(np.subtract(forecast.values, observations.observed, dtype=float))


def _compute_absolute_errors(forecast: Forecast, observations: Observations) -> Statistics:
    return Statistics(np.abs(_compute_errors(forecast, observations)))


def _compute_squared_errors(forecast: Forecast, observations: Observations) -> Statistics:
    return Statistics(np.square(_compute_errors(forecast, observations)))


def _compute_root_mean(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(compute_mean(totals, counts)))


def _find_confusion_cells(forecast: Forecast, observations: Observations) -> Statistics:
    class_count = observations.target_spec.class_count
    return Statistics(None, observations.observed_class * class_count + to_class(forecast.values), class_count**2)


def _compute_macro_f1(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    class_count = round(counts.shape[-1] ** 0.5)
    return compute_macro_f1(counts.reshape(*counts.shape[:-1], class_count, class_count))


def _compute_rps_statistics(forecast: Forecast, observations: Observations) -> Statistics:
    return Statistics(compute_ranked_probability_scores(forecast, observations))


def _compute_crps_statistics(forecast: Forecast, observations: Observations) -> Statistics:
    return Statistics(compute_quantile_scores(forecast, observations))


def _make_brier_metric(event: str) -> Metric:
    def compute_statistics(forecast: Forecast, observations: Observations) -> Statistics:
        at_risk, probability, is_observed = get_event(event, forecast, observations)
        return Statistics(np.square(probability - is_observed), at_risk.astype(np.intp), cell_count=2)

    title = f"Brier score ({event})"
    return Metric(
        f"brier-{event}", f"brier_{event}", title, compute_statistics, reference="transition", uses="probabilities"
    )


METRICS = [
    Metric("mae", "mae", "MAE", _compute_absolute_errors),
    Metric("rmse", "rmse", "RMSE", _compute_squared_errors, _compute_root_mean),
    Metric("f1", "f1_macro", "macro-F1", _find_confusion_cells, _compute_macro_f1, higher_is_better=True, decimals=3),
    Metric("rps", "rps", "RPS", _compute_rps_statistics, reference="transition", uses="probabilities"),
    Metric("crps", "crps", "CRPS", _compute_crps_statistics, uses="quantiles"),
    *map(_make_brier_metric, ("drought", "onset", "intensification", "recovery")),
]


def get_metric(name: str) -> Metric:
    """Return the metric with this name or column name, in any letter case."""
    metrics = {metric.name: metric for metric in METRICS}
    by_column = {metric.column: metric for metric in METRICS}
    name = name.strip().lower()
    return by_column.get(name) or metrics[require_choice("metric", name, metrics)]


def get_default_metric(problem_type: str) -> Metric:
    """Return the metric that ranks a board for which none is chosen."""
    return get_metric("f1" if problem_type == "classification" else "mae")
