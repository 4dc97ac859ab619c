"""Weekly weather after the issue date: the observed weather, and scenarios resampled from the training years."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.data.panel import Panel
from bench.features.forecast_calibration import CalibratedForecast
from bench.features.groups.climatology import MIN_VALID_FRACTION, RollingMean, fit_climatology, get_fortnight
from bench.features.weeks import PRECIPITATION, TEMPERATURE, get_weather_layers
from bench.protocol.folds import Fold
from bench.protocol.samples import Samples

CHANNELS = ("precipitation", "precipitation_anomaly", "temperature_anomaly")  # mm, mm and °C
DAY_SHIFTS = (-7, 0, 7)  # each training year gives one scenario per shift
DAYS_PER_YEAR = 365.2425
SPREAD_OFFSET = 0.1  # in cube roots of mm per day. It bounds the relative spread in a dry climate
BATCH_SIZE = 512  # samples


class ScenarioGenerator:
    """Each region's daily precipitation and temperature in a fold's training period, with their climatologies."""

    def __init__(self, fold: Fold):
        panel = fold.panel
        self._horizon_count = fold.task.horizon_count
        self._training_days = fold.training_days
        self._first_day = max(fold.training_days[0], panel.first_day)
        days = slice(self._first_day - panel.first_day, fold.training_days[1] - panel.first_day + 1)
        layers = get_weather_layers(panel)
        self._traces = {channel: np.array(layer[:, days]) for channel, layer in layers.items()}
        self._means = {}
        for channel, layer in layers.items():
            series = RollingMean(layer).make_series(14)
            self._means[channel] = fit_climatology(series, len(layer), panel.first_day, fold.training_days)[0]

    def get_future_weather(self, panel: Panel, samples: Samples) -> np.ndarray:
        """Return the weather that followed each sample, of shape (sample, horizon, channel)."""
        starts = _get_last_observation_day(panel, samples)[:, None] - panel.first_day
        return self._aggregate_weekly(panel, samples, get_weather_layers(panel), starts)[:, 0]

    def sample_traces(self, panel: Panel, samples: Samples) -> np.ndarray:
        """Return each training year's weather at the sample's season, of shape (sample, scenario, horizon, channel)."""
        first_day, cutoff_day = self._training_days
        lead_days = 7 * self._horizon_count
        year_count = max(round((cutoff_day - self._first_day) / DAYS_PER_YEAR), 1)
        start = _get_last_observation_day(panel, samples)[:, None, None]
        years_back = (
            np.ceil((start + lead_days + max(DAY_SHIFTS) - 1 - cutoff_day) / DAYS_PER_YEAR)
            + np.arange(year_count)[:, None]
        )
        starts = start - np.round(years_back * DAYS_PER_YEAR).astype(int) + np.array(DAY_SHIFTS)
        # In the training years, a sample's own year would be its true future.
        is_usable = (years_back != 0) & (starts >= first_day) & (starts + lead_days - 1 <= cutoff_day)
        starts = np.where(is_usable, starts - self._first_day, -2 * lead_days).reshape(len(samples), -1)
        return self._aggregate_weekly(panel, samples, self._traces, starts if self._traces else starts[:, :1])

    def _aggregate_weekly(
        self, panel: Panel, samples: Samples, layers: dict[int, np.ndarray], starts: np.ndarray
    ) -> np.ndarray:
        """Return the weekly values from each of `starts`, which are (sample, scenario) day indexes into `layers`."""
        horizon_count = self._horizon_count
        weekly = np.full((*starts.shape, horizon_count, len(CHANNELS)), np.nan, np.float32)
        for offset in range(0, len(samples), BATCH_SIZE):
            rows = slice(offset, offset + BATCH_SIZE)
            batch = samples[rows]
            is_future = np.arange(7 * horizon_count) > panel.get_observation_age(batch.issue_days)[:, None]
            day_counts = is_future.reshape(-1, 1, horizon_count, 7).sum(axis=3, dtype=np.float32)
            week_ends = _get_last_observation_day(panel, batch)[:, None] + 7 * np.arange(1, horizon_count + 1)
            fortnights = get_fortnight(week_ends + 3)
            for channel, layer in layers.items():
                daily = _extract_spans(layer, batch.region_indexes, starts[rows], 7 * horizon_count)
                mean = _compute_weekly_mean(daily, is_future)
                anomaly = np.where(
                    day_counts > 0, mean - self._means[channel][batch.region_indexes[:, None], fortnights][:, None], 0
                )
                if channel == PRECIPITATION:
                    weekly[rows, :, :, 0] = mean * day_counts
                    weekly[rows, :, :, 1] = anomaly * day_counts
                else:
                    weekly[rows, :, :, 2] = anomaly
        return weekly


def condition_on_forecast(traces: np.ndarray, forecast: CalibratedForecast, lengths: np.ndarray) -> np.ndarray:
    """Return scenarios that are moved to the forecast's mean, and shrunk to its residual spread.

    Args:
        traces: From `sample_traces`. A week without a forecast stays as it is.
        forecast: Of the same samples.
        lengths: The days in each of the forecast's weeks, of shape (sample, week).
    """
    anomaly, correlation, mean, standard_deviation = (array[:, None] for array in forecast)
    shift = standard_deviation * anomaly
    spread = np.sqrt(1 - correlation**2)
    scenarios = traces.copy()
    precipitation, precipitation_anomaly, temperature_anomaly = np.moveaxis(scenarios[:, :, : lengths.shape[1]], -1, 0)
    day_counts = np.maximum(lengths, 1)[:, None]
    roots = np.cbrt(precipitation / day_counts)
    is_valid = ~np.isnan(roots)
    centre = roots.sum(axis=1, where=is_valid, keepdims=True) / np.maximum(is_valid.sum(axis=1, keepdims=True), 1)
    normal = mean[..., PRECIPITATION]
    expected = (normal + shift[..., PRECIPITATION]).clip(0)
    # A dry week's precipitation is more certain than a wet one's.
    relative_spread = np.sqrt((expected + SPREAD_OFFSET) / (normal + SPREAD_OFFSET))
    roots = expected + spread[..., PRECIPITATION] * relative_spread * (roots - centre)
    change = np.nan_to_num(day_counts * roots.clip(0) ** 3 - precipitation)
    precipitation += change
    precipitation_anomaly += change
    temperature_anomaly += np.nan_to_num(shift[..., TEMPERATURE] + (spread[..., TEMPERATURE] - 1) * temperature_anomaly)
    return scenarios


def _get_last_observation_day(panel: Panel, samples: Samples) -> np.ndarray:
    return np.asarray(samples.issue_days - panel.get_observation_age(samples.issue_days))


def _extract_spans(layer: np.ndarray, region_indexes: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Return `length` days from each of `starts`, of shape (sample, scenario, length). Days outside `layer` are NaN."""
    last_start = layer.shape[1] - length
    spans = sliding_window_view(layer, length, axis=1)[region_indexes[:, None], starts.clip(0, last_start)]
    rows, columns = np.nonzero((starts < 0) | (starts > last_start))
    day_indexes = starts[rows, columns, None] + np.arange(length)
    is_in_range = (day_indexes >= 0) & (day_indexes < layer.shape[1])
    values = layer[region_indexes[rows, None], np.where(is_in_range, day_indexes, 0)]
    spans[rows, columns] = np.where(is_in_range, values, np.nan)
    return np.asarray(spans)


def _compute_weekly_mean(daily: np.ndarray, is_future: np.ndarray) -> np.ndarray:
    """Return the means over the days in the (sample, day) mask `is_future`, of shape (sample, scenario, horizon).

    A mean is NaN if under MIN_VALID_FRACTION of its days have a value.
    """
    week_indexes = np.arange(daily.shape[2]) // 7
    weights = (is_future[:, :, None] & (week_indexes[:, None] == np.unique(week_indexes))).astype(np.float32)
    is_valid = ~np.isnan(daily)
    total = np.where(is_valid, daily, 0) @ weights
    count = is_valid.astype(np.float32) @ weights
    return np.where(count >= MIN_VALID_FRACTION * weights.sum(axis=1)[:, None], total / np.maximum(count, 1), np.nan)
