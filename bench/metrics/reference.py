"""The reference forecasts that skill is measured against."""

import numpy as np

from bench.data.dates import get_month
from bench.metrics.deterministic import forecast_persistence
from bench.metrics.forecast import Forecast, Observations
from bench.protocol.target import to_class

MONTH_COUNT = 12


def fit_transition_table(
    issue_days: np.ndarray, current: np.ndarray, observed: np.ndarray, class_count: int
) -> np.ndarray:
    """Return how often each class followed the current one in a month and the two beside it.

    Args:
        issue_days: Days since 1970-01-01, of shape (sample,).
        current: The last observation on or before each issue date.
        observed: The observation at the horizon.
        class_count: The number of classes.

    Returns:
        Probabilities of shape (month, current class, observed class).
    """
    shape = (MONTH_COUNT, class_count, class_count)
    cells = np.ravel_multi_index((get_month(issue_days), to_class(current), to_class(observed)), shape)
    counts = np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)
    # One pseudo-count from the whole year, so that a rare class has probabilities in every season.
    yearly = counts.sum(axis=0) + np.eye(class_count)
    pooled = counts + np.roll(counts, 1, axis=0) + np.roll(counts, -1, axis=0) + yearly / yearly.sum(axis=1)[:, None]
    return np.asarray(pooled / pooled.sum(axis=2, keepdims=True))


def get_transition_probabilities(table: np.ndarray, issue_days: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the rows of a transition table for some samples, of shape (sample, class)."""
    return np.asarray(table[get_month(issue_days), to_class(current)])


def make_references(
    observations: Observations, issue_days: np.ndarray, problem_type: str, transition_table: np.ndarray | None
) -> dict[str, Forecast]:
    """Return the forecasts of "persistence" and, where its table is known, of "transition"."""
    references = {"persistence": Forecast(forecast_persistence(observations.current, problem_type))}
    if transition_table is not None:
        probabilities = get_transition_probabilities(transition_table, issue_days, observations.current)
        # In single precision, like the stored probabilities of the model `transition`, whose skill is then exactly 0.
        references["transition"] = Forecast(observations.current, probabilities.astype(np.float32))
    return references
