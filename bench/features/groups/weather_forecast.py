"""The features of a calibrated weather forecast."""

from collections.abc import Iterator

import numpy as np

from bench.features.forecast_calibration import CalibratedForecast
from bench.features.groups.feature import FORECAST_GROUP, Feature
from bench.features.weeks import PRECIPITATION, TEMPERATURE


def compute_forecast_features(forecast: CalibratedForecast, lengths: np.ndarray) -> Iterator[Feature]:
    """Yield each week's expected anomalies, and running totals of precipitation. `lengths` are the weeks' days."""
    expected = (forecast.mean + forecast.standard_deviation * forecast.anomaly)[:, :, PRECIPITATION].clip(0)
    amounts = lengths * expected**3
    excesses = amounts - lengths * forecast.mean[:, :, PRECIPITATION] ** 3
    has_forecast = ~np.isnan(amounts).all(axis=1)
    for index in range(lengths.shape[1]):
        weeks = slice(index + 1)
        columns = {
            "rain_z": forecast.anomaly[:, index, PRECIPITATION],
            "temperature_z": forecast.anomaly[:, index, TEMPERATURE],
            "rain_total": np.where(has_forecast, np.nansum(amounts[:, weeks], axis=1), np.nan),
            "rain_excess": np.where(has_forecast, np.nansum(excesses[:, weeks], axis=1), np.nan),
        }
        for name, values in columns.items():
            yield Feature(f"forecast_{name}_week{index + 1}", FORECAST_GROUP, values.astype(np.float32))
