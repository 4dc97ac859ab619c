"""The discretisation of the target into outcomes: bins of the offset from the current class, and "no change"."""

import numpy as np

from bench.metrics.forecast import QUANTILE_LEVELS
from bench.protocol.target import TargetSpec, to_class

# Integer values have narrow bins, because a region that changes often ends up entirely in one class.
INNER_EDGES = (0.01, 0.25, 0.5, 0.75, 0.99, 1.01, 1.5, 1.99, 2.01)
FIRST_OUTER_EDGE = 2.5  # from here on, each bin is one class
NO_CHANGE_TOLERANCE = 0.005
POSITION_FEATURE_COUNT = 6


class OutcomeBins:
    """The outcomes of a target. Arguments named `current` are the last observations, of shape (sample,).

    Attributes:
        edges: The bin edges, as offsets from the current class, of shape (bin_count + 1,).
        no_change_index: The index of the last outcome, which follows the bins.
        outcome_count: The number of bins, plus one.
    """

    def __init__(self, target_spec: TargetSpec):
        self._target_spec = target_spec
        positive_edges = np.array([*INNER_EDGES, *np.arange(FIRST_OUTER_EDGE, target_spec.class_count)], np.float32)
        self.edges = np.concatenate([-positive_edges[::-1], positive_edges])
        self.no_change_index = len(self.edges) - 1
        self.outcome_count = self.no_change_index + 1

    def compute_position_features(self, current: np.ndarray) -> np.ndarray:
        """Return features of the position of `current` among the bins, of shape (sample, POSITION_FEATURE_COUNT)."""
        maximum = self._target_spec.maximum
        is_minimum = current < 0.01
        is_integer = np.abs(current - np.round(current)) < 0.01
        is_maximum = current > maximum - 0.01
        scaled_fraction = 2 * (current % 1) - 1
        is_lowest_class = current < 0.5
        is_in_top_two_classes = current > maximum - 1.5
        return np.column_stack(
            [is_minimum, is_integer, is_maximum, scaled_fraction, is_lowest_class, is_in_top_two_classes]
        )

    def encode_outcomes(self, current: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the outcome index of each of `observed`. Both have shape (sample, horizon)."""
        # A value is shifted toward its class, so that a half falls in the bin of the class that it rounds to.
        offsets = observed + 1e-4 * (np.round(observed) - observed) - np.round(current)[:, None]
        is_unchanged = np.abs(observed - current[:, None]) < NO_CHANGE_TOLERANCE
        return np.where(is_unchanged, self.no_change_index, np.searchsorted(self.edges, offsets) - 1)

    def compute_feasibility_mask(self) -> np.ndarray:
        """Return whether each outcome is within the target's range, of shape (current class, outcome)."""
        edges = np.arange(self._target_spec.class_count)[:, None] + self.edges
        is_bin_feasible = (edges[:, 1:] > 0) & (edges[:, :-1] < self._target_spec.maximum)
        return np.pad(is_bin_feasible, ((0, 0), (0, 1)), constant_values=True)

    def compute_class_probabilities(self, probabilities: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Sum `probabilities`, of shape (sample, horizon, outcome), to shape (sample, horizon, class)."""
        class_count = self._target_spec.class_count
        class_changes = np.append(to_class((self.edges[1:] + self.edges[:-1]) / 2), 0)
        outcome_classes = self._target_spec.clip(np.arange(class_count)[:, None] + class_changes)
        return np.asarray(probabilities @ np.eye(class_count, dtype=np.float32)[outcome_classes][to_class(current)])

    def compute_medians(self, probabilities: np.ndarray, current: np.ndarray, margin: float) -> np.ndarray:
        """Return medians of shape (sample, horizon), from `probabilities` of shape (sample, horizon, outcome).

        A median differs from `current` only if a change in one direction has a probability above 0.5 + `margin`.
        """
        return self._compute_values(self._accumulate(probabilities), current, 0.5 - margin, 0.5 + margin)

    def compute_quantiles(self, probabilities: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Return the quantiles at QUANTILE_LEVELS, of shape (sample, horizon, level)."""
        cumulative = self._accumulate(probabilities)
        quantiles = [self._compute_values(cumulative, current, level, level) for level in QUANTILE_LEVELS]
        return np.sort(np.stack(quantiles, axis=2))  # rounding to an integer can move a value past `current`

    def _accumulate(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the bins' mass below each edge, of shape (edge, sample, horizon). The rest is that of no change."""
        masses = np.moveaxis(probabilities[:, :, : self.no_change_index], 2, 0)
        return np.cumulative_sum(np.ascontiguousarray(masses), axis=0, include_initial=True)

    def _compute_values(
        self, cumulative: np.ndarray, current: np.ndarray, increase_level: float, decrease_level: float
    ) -> np.ndarray:
        """Return the `increase_level` quantile if above `current`, the `decrease_level` one if below, or `current`."""
        current = current[:, None]
        no_change_probability = 1 - cumulative[-1]
        increased = np.round(current) + self._compute_quantile(cumulative, increase_level - no_change_probability)
        decreased = np.round(current) + self._compute_quantile(cumulative, decrease_level)
        values = np.where(increased > current, increased, np.where(decreased < current, decreased, current))
        is_in_integer_bin = (values != current) & (np.abs(values - np.round(values)) <= 0.0101)
        return np.where(is_in_integer_bin, np.round(values), values)

    def _compute_quantile(self, cumulative: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        """Return the offset below which the bins hold the mass `levels`, or an outer edge if there is none.

        The density is uniform within each bin.
        """
        bins = (cumulative[1:-1] < levels).sum(axis=0, dtype=np.int16)
        below, above = np.take_along_axis(cumulative, np.stack([bins, bins + 1]), axis=0)
        fractions = ((levels - below) / np.maximum(above - below, 1e-12)).clip(0, 1)
        return np.asarray(self.edges[bins] + fractions * np.diff(self.edges)[bins])
