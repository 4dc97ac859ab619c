"""Baseline forecasts, from the last observation or from class frequencies."""

import numpy as np

from bench.data.dates import get_season
from bench.features.inputs import Inputs
from bench.metrics.deterministic import forecast_persistence
from bench.metrics.forecast import Forecast
from bench.metrics.reference import fit_transition_table, get_transition_probabilities
from bench.models.base import Examples, Model, Setup
from bench.protocol.target import to_class

SEASON_COUNT = 4


def _sum_by_cell(
    indexes: tuple[np.ndarray, ...], shape: tuple[int, ...], weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the sample count, or the sum of `weights`, in each cell of an array of `shape`."""
    return np.bincount(np.ravel_multi_index(indexes, shape), weights, int(np.prod(shape))).reshape(shape)


class Persistence(Model):
    """Forecasts the last observation."""

    is_lightweight = True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        self.problem_type = setup.target

    def predict(self, inputs: Inputs) -> np.ndarray:
        return forecast_persistence(inputs.current, self.problem_type)


class Majority(Model):
    """Forecasts the modal class of the training samples."""

    is_lightweight = True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        self.modal_class = np.bincount(to_class(train.y)).argmax()

    def predict(self, inputs: Inputs) -> np.ndarray:
        return np.full(len(inputs), self.modal_class)


class Climatology(Model):
    """Forecasts a region's mean target value, or its modal class, in the season."""

    is_lightweight = True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        self.is_classifier = setup.classify
        self.region_count = int(train.inputs.county.max()) + 1
        indexes = self._get_cell_indexes(train.inputs)
        shape = (self.region_count + 1, SEASON_COUNT)  # the last row is for regions that were not fitted
        class_counts = _sum_by_cell((*indexes, to_class(train.y)), (*shape, setup.target_spec.class_count))
        totals = np.dstack([class_counts, _sum_by_cell(indexes, shape, train.y)])
        # A season with no samples falls back to its region's totals, and a region with none to the global totals.
        for fallback in (totals.sum(axis=1, keepdims=True), totals.sum(axis=(0, 1))):
            totals = np.where(totals.any(axis=2, keepdims=True), totals, fallback)
        averages = totals / totals[..., :-1].sum(axis=2, keepdims=True)
        self.class_frequencies = averages[..., :-1]
        self.means = averages[..., -1]

    def _get_cell_indexes(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(inputs.county, self.region_count), get_season(inputs.issued)

    def predict(self, inputs: Inputs) -> Forecast:
        indexes = self._get_cell_indexes(inputs)
        probabilities = self.class_frequencies[indexes]
        return Forecast(probabilities.argmax(axis=1) if self.is_classifier else self.means[indexes], probabilities)


class Transition(Model):
    """Forecasts by class transition frequencies, pooled over the issue month and the two adjacent months."""

    is_lightweight = True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        self.is_classifier = setup.classify
        inputs = train.inputs
        self.table = fit_transition_table(inputs.issued, inputs.current, train.y, setup.target_spec.class_count)

    def predict(self, inputs: Inputs) -> Forecast:
        probabilities = get_transition_probabilities(self.table, inputs.issued, inputs.current)
        if self.is_classifier:
            return Forecast(probabilities.argmax(axis=1), probabilities)
        return Forecast(probabilities @ np.arange(probabilities.shape[1]), probabilities)
