"""The predictive distribution of the target, from one binary classifier of P(target > threshold).

Most target values do not change, so squared error loses to persistence on MAE and absolute error stays at no change.
With the threshold as a feature, one classifier gives the whole distribution: quantiles and class probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np

from bench.metrics.forecast import QUANTILE_LEVELS, Forecast
from bench.models.base import Examples, Setup
from bench.protocol.target import TargetSpec, to_class

THRESHOLD_FEATURES = ("threshold_change", "threshold", "threshold_class_change")
MIN_CHANGE = 0.01
MAX_CHANGE = 3
# A training threshold's distance from the last observation is drawn from a mixture of two exponential distributions.
OFFSET_SCALE = 0.45
TAIL_OFFSET_SCALE = 1.5
TAIL_PROBABILITY = 0.1
MAX_THRESHOLDS_PER_SAMPLE = 6
BISECTION_STEPS = 7
# After a boundary with at most this crossing probability, further ones are not evaluated: they decay geometrically.
MIN_CROSSING_PROBABILITY = 0.02
CROSSING_DECAY = 0.1
# Quantiles are interpolated between these distances from the last observation. A change of exactly one class is common.
QUANTILE_OFFSETS = (MIN_CHANGE, 0.3, 0.99, 1.01, 2, MAX_CHANGE)
MARGINS = (0.05, 0.02, 0.08)  # in order of preference
MIN_RELATIVE_GAIN = 0.002  # in MAE; a smaller gain is noise in the tuning samples
MAX_MARGIN_SAMPLES = 20_000


def append_threshold_features(features: np.ndarray, current: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return `features`, of shape (row, feature), with the columns THRESHOLD_FEATURES appended."""
    columns = [thresholds - current, thresholds, np.floor(thresholds) + 0.5 - np.round(current)]
    return np.column_stack([features, np.array(columns, np.float32).T])


def build_exceedance_rows(
    features: np.ndarray, examples: Examples, setup: Setup, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each sample with random thresholds near its last observation.

    Args:
        features: The features of `examples`, of shape (sample, feature).
        examples: The samples and their observed values.
        setup: Supplies the seed and the target's range.
        row_count: The approximate number of rows. Thresholds outside the target's range are dropped.

    Returns:
        The rows with their threshold features, and labels that are 1 where the target exceeds the threshold.
    """
    rng = np.random.default_rng(setup.seed)
    current = examples.inputs.current
    sample_count = len(examples)
    row_count = min(max(row_count, sample_count), MAX_THRESHOLDS_PER_SAMPLE * sample_count)
    repetitions, sample_indexes = np.divmod(np.arange(row_count), sample_count)
    # A sample's thresholds alternate between above and below its last observation.
    signs = np.where((repetitions + rng.integers(2, size=sample_count)[sample_indexes]) % 2, 1, -1)
    scales = np.where(rng.random(row_count) < TAIL_PROBABILITY, TAIL_OFFSET_SCALE, OFFSET_SCALE)
    thresholds = current[sample_indexes] + signs * (MIN_CHANGE + rng.exponential(scales))
    is_in_range = (thresholds > 0) & (thresholds < setup.target_spec.maximum)
    sample_indexes = sample_indexes[is_in_range]
    thresholds = thresholds[is_in_range]
    rows = append_threshold_features(features[sample_indexes], current[sample_indexes], thresholds)
    return rows, (examples.y[sample_indexes] > thresholds).astype(np.int8)


@dataclass(frozen=True)
class ExceedanceDistribution:
    """Derives medians, quantiles and class probabilities from an exceedance classifier.

    Attributes:
        predict_exceedance: From rows with threshold features to P(target > threshold), of shape (row,).
        target_spec: The scale and the classes of the target.
        margin: The median leaves the last observation only if a change in one direction has a probability above
            0.5 + margin.
    """

    predict_exceedance: Callable[[np.ndarray], np.ndarray]
    target_spec: TargetSpec
    margin: float = MARGINS[0]

    def tune_margin(self, features: np.ndarray, examples: Examples) -> ExceedanceDistribution:
        """Return a copy with the margin that minimises MAE on `examples`, whose features are `features`."""
        rows = slice(None, None, ceil(len(examples) / MAX_MARGIN_SAMPLES))
        current = examples.inputs.current[rows]
        change_probabilities = self._compute_change_probabilities(features[rows], current)
        medians = self._compute_medians(features[rows], current, change_probabilities, MARGINS)
        errors = np.abs(medians - examples.y[rows]).mean(axis=1)
        is_near_best = errors <= errors.min() * (1 + MIN_RELATIVE_GAIN)
        return replace(self, margin=MARGINS[int(np.argmax(is_near_best))])

    def predict(self, features: np.ndarray, current: np.ndarray) -> Forecast:
        """Return the distribution's forecast, given `features` (sample, feature) and the last observations."""
        change_probabilities = self._compute_change_probabilities(features, current)
        (medians,) = self._compute_medians(features, current, change_probabilities, (self.margin,))
        quantiles = self._compute_quantiles(features, current, change_probabilities)
        return Forecast(medians, self._compute_class_probabilities(features, current), quantiles)

    def _compute_exceedance(self, features: np.ndarray, current: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        if not len(current):
            return np.empty(0)
        return self.predict_exceedance(append_threshold_features(features, current, thresholds))

    def _compute_class_probabilities(self, features: np.ndarray, current: np.ndarray) -> np.ndarray:
        boundaries = self.target_spec.thresholds
        current_class = to_class(current)
        exceedance = np.empty((len(current), len(boundaries)))
        for is_upward in (True, False):
            crossing = np.ones(len(current))  # the probability of crossing the previous boundary in this direction
            for distance in range(len(boundaries)):
                indexes = current_class + distance if is_upward else current_class - distance - 1
                exists = (indexes >= 0) & (indexes < len(boundaries))
                # Boundaries beyond MAX_CHANGE are rare among the training thresholds too.
                is_evaluated = exists & (crossing > MIN_CROSSING_PROBABILITY) & (distance < MAX_CHANGE)
                predicted = self._compute_exceedance(
                    features[is_evaluated], current[is_evaluated], boundaries[indexes[is_evaluated]]
                )
                crossing = crossing * CROSSING_DECAY
                crossing[is_evaluated] = predicted if is_upward else 1 - predicted
                exceedance[exists, indexes[exists]] = crossing[exists] if is_upward else 1 - crossing[exists]
        exceedance = np.sort(exceedance, axis=1)[:, ::-1]  # separate predictions need not be monotonic
        return 0 - np.diff(exceedance, prepend=1, append=0, axis=1)  # a unary minus would make zeros print as -0

    def _compute_crossing(
        self, features: np.ndarray, current: np.ndarray, sign: int, offset: float, is_evaluated: np.ndarray
    ) -> np.ndarray:
        """Return the probability of a change beyond `offset` in the direction `sign`, and 0 unless `is_evaluated`."""
        current = current[is_evaluated]
        thresholds = current + sign * offset
        if offset > MIN_CHANGE:
            thresholds = thresholds.clip(MIN_CHANGE, self.target_spec.maximum - MIN_CHANGE)
        exceedance = self._compute_exceedance(features[is_evaluated], current, thresholds)
        crossing = np.zeros(len(is_evaluated))
        crossing[is_evaluated] = exceedance if sign > 0 else 1 - exceedance
        return crossing

    def _can_change(self, current: np.ndarray, sign: int, offset: float) -> np.ndarray:
        return current < self.target_spec.maximum - offset if sign > 0 else current > offset

    def _compute_change_probabilities(self, features: np.ndarray, current: np.ndarray) -> dict[int, np.ndarray]:
        """Return the probability of an increase under the key 1, and of a decrease under -1."""
        return {
            sign: self._compute_crossing(
                features, current, sign, MIN_CHANGE, self._can_change(current, sign, MIN_CHANGE)
            )
            for sign in (1, -1)
        }

    def _compute_quantiles(
        self, features: np.ndarray, current: np.ndarray, change_probabilities: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Return the quantiles at QUANTILE_LEVELS, of shape (sample, level)."""
        levels = np.array(QUANTILE_LEVELS)
        quantiles = np.tile(current[:, None].astype(float), len(levels))
        for sign, change_probability in change_probabilities.items():
            inner_crossing = change_probability
            tail_masses = 1 - levels if sign > 0 else levels
            for inner, outer in pairwise(QUANTILE_OFFSETS):
                is_evaluated = (inner_crossing > tail_masses.min()) & self._can_change(current, sign, inner)
                outer_crossing = self._compute_crossing(features, current, sign, outer, is_evaluated)
                outer_crossing = np.minimum(outer_crossing, inner_crossing)
                mass = np.maximum(inner_crossing - outer_crossing, 1e-9)[:, None]
                quantiles += sign * (outer - inner) * ((inner_crossing[:, None] - tail_masses) / mass).clip(0, 1)
                inner_crossing = outer_crossing
        return self.target_spec.clip(quantiles)

    def _compute_medians(
        self,
        features: np.ndarray,
        current: np.ndarray,
        change_probabilities: dict[int, np.ndarray],
        margins: tuple[float, ...],
    ) -> np.ndarray:
        """Return the medians for each of `margins`, of shape (margin, sample)."""
        increase_probability = change_probabilities[1]
        decrease_probability = change_probabilities[-1]
        signs = np.where(increase_probability > decrease_probability, 1, -1)
        medians = np.tile(current, (len(margins), 1))
        for index, margin in enumerate(margins):
            is_changed = np.maximum(increase_probability, decrease_probability) > 0.5 + margin
            medians[index, is_changed] = self._bisect_median(
                features[is_changed], current[is_changed], signs[is_changed], margin
            )
        return medians

    def _bisect_median(self, features: np.ndarray, current: np.ndarray, signs: np.ndarray, margin: float) -> np.ndarray:
        """Return the value in the direction `signs` that the target crosses with probability 0.5 + `margin`."""
        inner = current
        outer = self.target_spec.clip(current + signs * MAX_CHANGE)
        for _ in range(BISECTION_STEPS):
            midpoint = (inner + outer) / 2
            is_crossed = signs * (self._compute_exceedance(features, current, midpoint) - 0.5) > margin
            inner = np.where(is_crossed, midpoint, inner)
            outer = np.where(is_crossed, outer, midpoint)
        midpoint = (inner + outer) / 2
        integer = np.round(midpoint)  # many target values are integers, so one in the bracket is the best estimate
        return np.where((inner - integer) * (outer - integer) <= 0, integer, midpoint)
