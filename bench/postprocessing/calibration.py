"""Calibration of class probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from bench.protocol.target import to_class

OFFSET_BIN_EDGES = (-0.35, -0.15, -0.01, 0.01, 0.15, 0.35)  # of the last observation from the centre of its class
PSEUDO_COUNT = 20  # the samples with which a bin is shrunk toward the transition frequencies of its class
MIN_PROBABILITY = 1e-4
MAX_FORECAST_CHANGE = 0.5  # larger forecast changes shift the probabilities no further
MAX_CHANGE_WEIGHT = 6  # in logits per unit of forecast change


class ProbabilityCalibrator:
    """Calibrates class probabilities by log-linear pooling of P(class given the last observation) with a forecast.

    That prior needs no model, so it can be estimated on many more years than the pooling weight.

    Args:
        current: The last observation on or before each issue date, of shape (sample,).
        observed: The observation at the horizon, of shape (sample,).
        class_count: The number of classes of the target.

    Attributes:
        weight: The pooling weight of the forecast. It is 0 until `fit_weight` is called.
    """

    def __init__(self, current: np.ndarray, observed: np.ndarray, class_count: int):
        counts = np.zeros((class_count, len(OFFSET_BIN_EDGES) + 1, class_count))
        np.add.at(counts, (*_find_bins(current), to_class(observed)), 1)
        class_distances = np.abs(np.arange(class_count)[:, None] - np.arange(class_count))
        transition_counts = counts.sum(axis=1) + 0.2**class_distances
        counts += PSEUDO_COUNT * (transition_counts / transition_counts.sum(axis=1, keepdims=True))[:, None]
        self._class_count = class_count
        self._log_prior = np.log(counts / counts.sum(axis=2, keepdims=True))
        self.weight = 0.0

    def fit_weight(
        self, current: np.ndarray, values: np.ndarray, model_probabilities: np.ndarray | None, observed: np.ndarray
    ) -> None:
        """Set `weight` to minimise the log loss on the tuning samples.

        Args:
            current: The last observation on or before each issue date, of shape (sample,).
            values: The model's forecasts, of shape (sample,). They are used if `model_probabilities` is None.
            model_probabilities: The model's class probabilities, of shape (sample, class), or None.
            observed: The observation at the horizon, of shape (sample,).
        """
        log_prior, logit_shift = self._compute_logit_terms(current, values, model_probabilities)
        observed_cells = np.arange(len(current)), to_class(observed)
        solution = minimize_scalar(
            lambda weight: -log_softmax(log_prior + weight * logit_shift, axis=1)[observed_cells].mean(),
            bounds=(0, MAX_CHANGE_WEIGHT if model_probabilities is None else 1),
        )
        self.weight = float(solution.x)

    def __call__(self, current: np.ndarray, values: np.ndarray, model_probabilities: np.ndarray | None) -> np.ndarray:
        """Return probabilities of shape (sample, class), all at least MIN_PROBABILITY. See `fit_weight`."""
        log_prior, logit_shift = self._compute_logit_terms(current, values, model_probabilities)
        pooled = np.exp(log_softmax(log_prior + self.weight * logit_shift, axis=1))
        return np.asarray(MIN_PROBABILITY + (1 - self._class_count * MIN_PROBABILITY) * pooled)

    def _compute_logit_terms(
        self, current: np.ndarray, values: np.ndarray, model_probabilities: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log prior and the logit shift per unit of weight, both of shape (sample, class)."""
        log_prior = self._log_prior[_find_bins(current)]
        if model_probabilities is not None:
            return log_prior, np.log(model_probabilities + MIN_PROBABILITY) - log_prior
        direction = np.sign(np.arange(self._class_count) - to_class(current)[:, None])
        return log_prior, direction * (values - current).clip(-MAX_FORECAST_CHANGE, MAX_FORECAST_CHANGE)[:, None]


def _find_bins(current: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's class index, and the index of its bin within that class."""
    return to_class(current), np.searchsorted(OFFSET_BIN_EDGES, current - np.round(current))
