"""Detecting variables that were derived from future values of the target."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The look-ahead of this check. A panel is built without a task, so it is independent of the task's horizons.
LOOKAHEAD_WEEKS = 6
MIN_CHANGE_COUNT = 30
# Fractions of the residual variance given the last observation, and given the last two. Real weather explains under
# a third. Leakage exceeds both.
RESIDUAL_VARIANCE_LIMITS = (0.8, 0.5)


class Leakage(NamedTuple):
    """The horizon in weeks, and the explained fraction of its residual variance given the last observation."""

    horizon: int
    explained_fraction: float


def detect_target_leakage(daily_values: np.ndarray, observations: np.ndarray) -> Leakage | None:
    """Return the first horizon whose target is almost determined by the 7 daily values from an observation day.

    Args:
        daily_values: One variable, of shape (region_count, day_count), starting on the first observation day.
        observations: The target, of shape (region_count, week_count).
    """
    week_count = min(daily_values.shape[1] // 7, observations.shape[1])
    window_length = 2 + LOOKAHEAD_WEEKS  # the previous observation, the current one, and the future ones
    if not len(observations) or week_count < window_length:
        return None
    windows = sliding_window_view(observations[:, :week_count], window_length, axis=1).reshape(-1, window_length)
    values_by_week = daily_values[:, : 7 * week_count].reshape(len(daily_values), week_count, 7)
    values = values_by_week[:, 1 : week_count - LOOKAHEAD_WEEKS].reshape(-1, 7)
    is_complete = ~np.isnan(windows).any(axis=1) & ~np.isnan(values).any(axis=1)
    windows = windows[is_complete].astype(float)
    values = values[is_complete]
    if np.count_nonzero(windows[:, 2] != windows[:, 1]) < MIN_CHANGE_COUNT:
        return None
    future = windows[:, 2:]
    histories = (windows[:, 1:2], windows[:, :2])
    # Both have shape (history, horizon).
    baseline_variances = np.array([_compute_residual_variance(history, future) for history in histories])
    variances = np.array([_compute_residual_variance(np.hstack([history, values]), future) for history in histories])
    limits = np.array(RESIDUAL_VARIANCE_LIMITS)[:, None]
    is_leaking = (variances < (1 - limits) * baseline_variances - 1e-9).all(axis=0)
    if not is_leaking.any():
        return None
    index = int(is_leaking.argmax())
    return Leakage(index + 1, float(1 - variances[0, index] / baseline_variances[0, index]))


def _compute_residual_variance(predictors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the mean squared residual of each column of `targets` after least squares with an intercept."""
    predictors = predictors - predictors.mean(axis=0)
    targets = targets - targets.mean(axis=0)
    coefficients = np.linalg.lstsq(predictors.T @ predictors, predictors.T @ targets)[0]
    return np.asarray(((targets - predictors @ coefficients) ** 2).mean(axis=0))
