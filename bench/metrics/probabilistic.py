"""Verification of class probabilities and quantiles.

`probabilities` has shape (sample, class). `current` and `observed` are target values of shape (sample,).
"""

import numpy as np

from bench.metrics.deterministic import divide_or_nan
from bench.metrics.forecast import QUANTILE_LEVELS, Forecast, Observations
from bench.protocol.target import to_class

RELIABILITY_BIN_COUNT = 10
THRESHOLD_COUNT = 1000  # the resolution of the probability thresholds of ROC and economic value
COST_LOSS_RATIOS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def get_exceedance_probability(forecast: Forecast, classes: np.ndarray | int) -> np.ndarray:
    """Return the probability of each sample's class in `classes` or a higher one.

    A forecast without probabilities is certain of the class that its value rounds to.
    """
    if forecast.probabilities is None:
        return np.asarray(to_class(forecast.values) >= classes, float)
    probability = np.zeros(len(forecast.values))
    for class_index, column in enumerate(forecast.probabilities.T):  # by column, which is several times faster
        probability += column * (class_index >= classes)
    return probability


def get_worsening_probability(probabilities: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the probability of a class above that of `current`, of shape (sample,)."""
    return get_exceedance_probability(Forecast(current, probabilities), to_class(current) + 1)


def get_event(event: str, forecast: Forecast, observations: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which samples are at risk of an event, its forecast probability, and whether it occurred.

    `event` is "drought", "onset", "recovery", "intensification" or "worsening", which is any increase in class.
    """
    target_spec = observations.target_spec
    current_class = observations.current_class
    is_in_drought = current_class >= target_spec.drought_class
    at_risk = {
        "onset": ~is_in_drought,
        "recovery": is_in_drought,
        "intensification": (current_class > 0) & (current_class < target_spec.maximum),
    }.get(event, np.ones(len(current_class), bool))
    classes = current_class + 1 if event in ("intensification", "worsening") else target_spec.drought_class
    probability = get_exceedance_probability(forecast, classes)
    is_exceeded = observations.observed_class >= classes
    if event == "recovery":
        return at_risk, 1 - probability, ~is_exceeded
    return at_risk, probability, is_exceeded


def compute_ranked_probability_scores(forecast: Forecast, observations: Observations) -> np.ndarray:
    """Return each sample's squared error of the cumulative probability, averaged over the class boundaries."""
    boundary_count = observations.target_spec.maximum
    if forecast.probabilities is None:
        return np.asarray(np.abs(to_class(forecast.values) - observations.observed_class) / boundary_count)
    cumulative = np.zeros(len(forecast.values))
    total = np.zeros(len(forecast.values))
    for class_index in range(boundary_count):
        cumulative += forecast.probabilities[:, class_index]
        total += np.square(cumulative - (observations.observed_class <= class_index))
    return total / boundary_count


def compute_quantile_scores(forecast: Forecast, observations: Observations) -> np.ndarray:
    """Return twice each sample's mean pinball loss. It approximates the CRPS. For a point forecast it is the MAE."""
    if forecast.quantiles is None:
        return np.asarray(np.abs(np.subtract(forecast.values, observations.observed, dtype=float)))
    total = np.zeros(len(forecast.values))
    for level, quantile in zip(QUANTILE_LEVELS, forecast.quantiles.T, strict=True):
        error = np.subtract(observations.observed, quantile, dtype=float)
        total += error * (level - (error < 0))
    return 2 * total / len(QUANTILE_LEVELS)


def compute_reliability(probability: np.ndarray, is_observed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the reliability curve of a binary event, in equal-width bins of `probability`.

    Args:
        probability: The event's forecast probability, of shape (sample,).
        is_observed: Whether the event occurred, of shape (sample,).

    Returns:
        The mean forecast probability, the observed frequency and the sample count, each of shape (bin,).
        The first two are NaN in an empty bin.
    """
    bins = np.minimum((probability * RELIABILITY_BIN_COUNT).astype(int), RELIABILITY_BIN_COUNT - 1)
    sample_counts = np.bincount(bins, minlength=RELIABILITY_BIN_COUNT)
    event_counts = np.bincount(bins[is_observed], minlength=RELIABILITY_BIN_COUNT)
    probability_sums = np.bincount(bins, probability, RELIABILITY_BIN_COUNT)
    return divide_or_nan(probability_sums, sample_counts), divide_or_nan(event_counts, sample_counts), sample_counts


def compute_roc_curve(probability: np.ndarray, is_observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false-alarm rates and hit rates of acting where the probability reaches a threshold.

    Both have shape (THRESHOLD_COUNT + 2,). Index i is the threshold i / THRESHOLD_COUNT, and the last is never acting.
    """
    bins = (probability.clip(0, 1) * THRESHOLD_COUNT + 1e-9).astype(int)
    false_alarm_rate, hit_rate = (
        divide_or_nan(np.bincount(bins[selected], minlength=THRESHOLD_COUNT + 2)[::-1].cumsum()[::-1], selected.sum())
        for selected in (~is_observed, is_observed)
    )
    return false_alarm_rate, hit_rate


def compute_roc_area(false_alarm_rate: np.ndarray, hit_rate: np.ndarray) -> float:
    """Return the area under a curve from `compute_roc_curve`: 0.5 for no discrimination, and 1 if perfect."""
    return float(-np.trapezoid(hit_rate, false_alarm_rate))


def compute_economic_value(false_alarm_rate: np.ndarray, hit_rate: np.ndarray, base_rate: float) -> np.ndarray:
    """Return the relative economic value (Richardson, 2000) at each of COST_LOSS_RATIOS, from a ROC curve.

    A user acts where the probability reaches their cost-loss ratio. The value is their saving over always or never
    acting, as a share of the saving with a perfect forecast.
    """
    ratios = np.array(COST_LOSS_RATIOS)
    indexes = np.round(ratios * THRESHOLD_COUNT).astype(int)
    action_rate = false_alarm_rate[indexes] * (1 - base_rate) + hit_rate[indexes] * base_rate
    expense = action_rate * ratios + (1 - hit_rate[indexes]) * base_rate
    climatological_expense = np.minimum(ratios, base_rate)
    return divide_or_nan(climatological_expense - expense, climatological_expense - base_rate * ratios)
