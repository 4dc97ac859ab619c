"""The two arguments of every metric: a forecast, and what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.protocol.target import TargetSpec, to_class

QUANTILE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # the same for all models, or CRPS would not compare


@dataclass(frozen=True)
class Forecast:
    """A model's forecasts for a set of samples. `forecast[rows]` selects samples.

    Attributes:
        values: Shape (sample,), or (sample, horizon) for a joint model.
        probabilities: Optional class probabilities, with the shape of `values` and one more axis for the classes.
        quantiles: Optional quantiles at the levels 0.1, 0.2, ..., 0.9, likewise with one more axis.
    """

    values: np.ndarray
    probabilities: np.ndarray | None = None
    quantiles: np.ndarray | None = None

    def __getitem__(self, index: Any) -> Forecast:
        optional_arrays = (None if array is None else array[index] for array in (self.probabilities, self.quantiles))
        return Forecast(self.values[index], *optional_arrays)

    def select_horizon(self, horizon: int) -> Forecast:
        """Return one horizon, in weeks, of a joint model's forecast. Any other forecast is returned as it is."""
        return self if self.values.ndim == 1 else self[:, horizon - 1]


@dataclass(frozen=True, eq=False)
class Observations:
    """The target's values for a set of samples at one horizon.

    Attributes:
        current: The last observation on or before each issue date, of shape (sample,).
        observed: The observation at the horizon, of shape (sample,).
        target_spec: The scale of both.
    """

    current: np.ndarray
    observed: np.ndarray
    target_spec: TargetSpec

    @cached_property
    def current_class(self) -> np.ndarray:
        return to_class(self.current)

    @cached_property
    def observed_class(self) -> np.ndarray:
        return to_class(self.observed)


def concatenate_forecasts(forecasts: Sequence[Forecast]) -> Forecast:
    """Join forecasts along the sample axis."""
    return Forecast(
        np.concatenate([forecast.values for forecast in forecasts]),
        _concatenate_optional("probabilities", [forecast.probabilities for forecast in forecasts]),
        _concatenate_optional("quantiles", [forecast.quantiles for forecast in forecasts]),
    )


def _concatenate_optional(name: str, arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    present = [array for array in arrays if array is not None]
    if 0 < len(present) < len(arrays):
        raise BenchError(f"predict returned {name} for some samples only. Return them for all or for none.")
    return np.concatenate(present) if present else None
