"""Choosing a class from class probabilities, for macro-F1."""

from dataclasses import dataclass

import numpy as np

from bench.metrics.deterministic import compute_class_f1, compute_confusion_matrix, compute_macro_f1
from bench.protocol.target import to_class

PERSISTENCE_BONUSES = (0.1, 0.05, 0.15, 0.0, 0.2, 0.3)  # in order of preference
F1_TOLERANCE = 0.002  # smaller gains on the tuning samples are noise, and do not generalise
MIN_CLASS_FREQUENCY = 0.005


@dataclass(frozen=True)
class MacroF1DecisionRule:
    """Chooses the class with the largest expected gain in macro-F1.

    Predicting a class raises its F1 if its probability exceeds half that F1, and by more the rarer the class is.

    Attributes:
        thresholds: Half of each class's F1 under persistence, of shape (class,).
        weights: The inverse square root of each class's frequency, of shape (class,).
        persistence_bonus: Added to the probability of the current class, because the duration of the rare classes
            varies between years.
    """

    thresholds: np.ndarray
    weights: np.ndarray
    persistence_bonus: float

    @classmethod
    def fit(cls, probabilities: np.ndarray, current: np.ndarray, observed: np.ndarray) -> MacroF1DecisionRule:
        """Return the rule with the first of PERSISTENCE_BONUSES whose macro-F1 is within F1_TOLERANCE of the best.

        Args:
            probabilities: The forecast of the tuning samples, of shape (sample, class).
            current: The last observation on or before each issue date, of shape (sample,).
            observed: The observation at the horizon, of shape (sample,).
        """
        class_count = probabilities.shape[1]
        counts = compute_confusion_matrix(observed, current, class_count)
        frequencies = counts.sum(axis=1) / counts.sum()
        is_rare = frequencies < MIN_CLASS_FREQUENCY
        thresholds = np.where(is_rare, compute_macro_f1(counts), compute_class_f1(counts)) / 2
        weights = np.maximum(frequencies, MIN_CLASS_FREQUENCY) ** -0.5
        rules = [cls(thresholds, weights, bonus) for bonus in PERSISTENCE_BONUSES]
        matrices = [compute_confusion_matrix(observed, rule(probabilities, current), class_count) for rule in rules]
        macro_f1 = np.array([compute_macro_f1(matrix) for matrix in matrices])
        return rules[int(np.argmax(macro_f1 >= macro_f1.max() - F1_TOLERANCE))]

    def __call__(self, probabilities: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Return the chosen class indexes, of shape (sample,). See `fit` for the arguments."""
        adjusted = probabilities + self.persistence_bonus * np.eye(len(self.thresholds))[to_class(current)]
        return np.asarray(((adjusted - self.thresholds) * self.weights).argmax(axis=1))
