"""Verification of point forecasts and of forecast classes."""

import numpy as np

from bench.protocol.target import to_class


def forecast_persistence(current: np.ndarray, problem_type: str) -> np.ndarray:
    """Return the persistence forecast: `current`, rounded to its class if `problem_type` is "classification"."""
    return np.round(current) if problem_type == "classification" else current


def compute_confusion_matrix(observed: np.ndarray, forecast: np.ndarray, class_count: int) -> np.ndarray:
    """Return sample counts of shape (observed class, forecast class), from target values of shape (sample,)."""
    cells = to_class(observed) * class_count + to_class(forecast)
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def divide_or_nan(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """Return the quotient, with NaN where `denominator` is 0."""
    return np.asarray(numerator / np.where(np.equal(denominator, 0), np.nan, denominator))


def compute_class_f1(counts: np.ndarray) -> np.ndarray:
    """Return F1 of shape (..., class) from confusion matrices of shape (..., class, class).

    It is NaN for a class that is neither observed nor forecast.
    """
    return divide_or_nan(2 * np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(axis=-1) + counts.sum(axis=-2))


def compute_macro_f1(counts: np.ndarray) -> np.ndarray:
    """Return the mean F1 of the classes that occur in confusion matrices of shape (..., class, class)."""
    class_f1 = compute_class_f1(counts)
    return divide_or_nan(np.nansum(class_f1, axis=-1), (~np.isnan(class_f1)).sum(axis=-1))


def compute_peirce_score(counts: np.ndarray) -> float:
    """Return the multi-class Peirce skill score of a confusion matrix: 0 for no skill, 1 if perfect."""
    frequencies = counts / counts.sum()
    observed = frequencies.sum(axis=1)
    forecast = frequencies.sum(axis=0)
    return float(divide_or_nan(np.trace(frequencies) - observed @ forecast, 1 - observed @ observed))


def compute_skill(error: np.ndarray | float, reference_error: np.ndarray | float) -> np.ndarray:
    """Return 1 - `error` / `reference_error`, with NaN where `reference_error` is 0."""
    return 1 - divide_or_nan(error, reference_error)
