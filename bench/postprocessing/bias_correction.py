"""Corrections that give one model's forecasts the distribution of the observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.metrics.forecast import Forecast, Observations


class BiasCorrector:
    """Variance inflation or quantile mapping, fitted on the tuning samples.

    Args:
        forecast: The model's forecast of the tuning samples, at one horizon.
        observations: The observations of those samples.
        method: "variance" or "quantile".
    """

    def __init__(self, forecast: Forecast, observations: Observations, method: str):
        self.target_spec = observations.target_spec
        self.notes: dict[str, Any] = {}
        self._correct = inflate_variance if method == "variance" else map_quantiles
        self._tuning_values = self.target_spec.clip(forecast.values.astype(float))
        self._tuning_observed = observations.observed.astype(float)

    def combine(self, forecasts: Sequence[Forecast], current: np.ndarray) -> Forecast:
        """Return the corrected values of the only member's forecast."""
        (forecast,) = forecasts
        values = self.target_spec.clip(forecast.values.astype(float))
        return Forecast(self._correct(values, self._tuning_values, self._tuning_observed))


def inflate_variance(values: np.ndarray, tuning_values: np.ndarray, tuning_observed: np.ndarray) -> np.ndarray:
    """Scale `values` about the mean of `tuning_values`, so that those would have the observed standard deviation."""
    factor = tuning_observed.std() / tuning_values.std() if np.ptp(tuning_values) else 1.0
    return np.asarray(tuning_values.mean() + (values - tuning_values.mean()) * factor)


def map_quantiles(values: np.ndarray, tuning_values: np.ndarray, tuning_observed: np.ndarray) -> np.ndarray:
    """Replace each value by the observation with its rank in `tuning_values`. Ties take their middle rank."""
    distinct_values, counts = np.unique(tuning_values, return_counts=True)
    ranks = np.interp(values, distinct_values, counts.cumsum() - (counts + 1) / 2)
    return np.asarray(np.interp(ranks, np.arange(len(tuning_observed)), np.sort(tuning_observed)))
