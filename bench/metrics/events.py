"""Verification of changes of class, as binary events."""

import numpy as np

from bench.metrics.deterministic import divide_or_nan
from bench.protocol.target import TargetSpec

RAPID_ONSET_HORIZON = 4  # in weeks
RAPID_ONSET_CLASS_INCREASE = 2


def compute_event_metrics(
    current: np.ndarray,
    observed: np.ndarray,
    forecast: np.ndarray,
    horizon: int,
    target_spec: TargetSpec,
) -> dict[str, dict[str, float]]:
    """Return the contingency metrics of each event, by event name.

    Args:
        current: The last observation on or before each issue date, of shape (sample,).
        observed: The observation at the horizon, of shape (sample,).
        forecast: The forecast of `observed`, of shape (sample,).
        horizon: In weeks. The event "rapid onset" is defined only at RAPID_ONSET_HORIZON.
        target_spec: Supplies the drought class and the highest class.
    """
    current_class = np.round(current)
    future_classes = np.round([observed, forecast])
    drought_class = target_spec.drought_class
    # Each event has a mask of the samples in which it can occur, and masks of where it is observed and forecast.
    events = {
        "onset": (current_class < drought_class, future_classes >= drought_class),
        "removal": (current_class >= drought_class, future_classes < drought_class),
        "improvement": (current_class > 0, future_classes < current_class),
        "intensification": (
            (current_class > 0) & (current_class < target_spec.maximum),
            future_classes > current_class,
        ),
    }
    if horizon == RAPID_ONSET_HORIZON:
        onset_class = current_class + RAPID_ONSET_CLASS_INCREASE
        events["rapid onset"] = (onset_class <= target_spec.maximum, future_classes >= onset_class)
    return {
        name: _compute_contingency_metrics(is_eligible, is_observed, is_forecast)
        for name, (is_eligible, (is_observed, is_forecast)) in events.items()
    }


def _compute_contingency_metrics(
    is_eligible: np.ndarray, is_observed: np.ndarray, is_forecast: np.ndarray
) -> dict[str, float]:
    sample_count = int(np.count_nonzero(is_eligible))
    event_count = int(np.count_nonzero(is_eligible & is_observed))
    forecast_count = int(np.count_nonzero(is_eligible & is_forecast))
    hit_count = int(np.count_nonzero(is_eligible & is_observed & is_forecast))
    return {
        "events": event_count,
        "base_rate": float(divide_or_nan(event_count, sample_count)),
        "hit_rate": float(divide_or_nan(hit_count, event_count)),
        "false_alarm_ratio": float(divide_or_nan(forecast_count - hit_count, forecast_count)),
        "critical_success_index": float(divide_or_nan(hit_count, event_count + forecast_count - hit_count)),
    }
