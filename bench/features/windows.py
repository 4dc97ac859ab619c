"""Daily input windows that end on each issue date. The published models use 180 days."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.data.dates import get_day_of_year
from bench.data.panel import Panel
from bench.protocol.samples import Samples
from bench.protocol.task import WINDOW_DAYS

BATCH_SIZE = 256  # samples, few enough for the intermediate arrays to fit in the CPU cache


def list_channel_names(panel: Panel) -> list[str]:
    """Return the names along the last axis of `extract_windows`."""
    return [*panel.variables, "score", "season_sin", "season_cos"]


def extract_windows(
    panel: Panel, samples: Samples, scales: np.ndarray, length: int = WINDOW_DAYS, *, has_past_target: bool = True
) -> np.ndarray:
    """Return float32 windows of shape (sample, length, channel). Missing values are NaN.

    Args:
        panel: The data that `samples` index.
        samples: Each window ends on its sample's issue date.
        scales: The centre and scale of each variable, of shape (variable, 2).
        length: In days.
        has_past_target: If False, the channel "score" is 0.
    """
    channel_count = len(list_channel_names(panel))
    windows = np.empty((len(samples), length, channel_count), np.float32)

    def fill_batch(start: int) -> None:
        batch = samples[start : start + BATCH_SIZE]
        channels = np.empty((channel_count, len(batch), length), np.float32)
        np.subtract(_extract_weather(panel, batch, length), scales[:, 0, None, None], out=channels[:-3])
        channels[:-3] /= scales[:, 1, None, None]
        channels[-3] = _interpolate_past_target(panel, batch, length) if has_past_target else 0
        channels[-2:] = _encode_season(batch.issue_days, length)
        windows[start : start + BATCH_SIZE] = channels.transpose(1, 2, 0)

    batch_starts = range(0, len(samples), BATCH_SIZE)
    if len(batch_starts) > 1:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fill_batch, batch_starts))
    elif batch_starts:
        fill_batch(0)
    return windows


def _extract_weather(panel: Panel, samples: Samples, length: int) -> np.ndarray:
    """Return shape (variable, sample, length), with NaN on days outside the panel."""
    starts = samples.issue_days - panel.first_day - length + 1
    day_count = panel.weather.shape[2]
    if starts.min() >= 0 and starts.max() + length <= day_count:
        return sliding_window_view(panel.weather, length, axis=2)[:, samples.region_indexes, starts]
    day_indexes = starts[:, None] + np.arange(length)
    weather = panel.weather[:, samples.region_indexes[:, None], day_indexes.clip(0, day_count - 1)]
    return np.where((day_indexes >= 0) & (day_indexes < day_count), weather, np.nan)


def _encode_season(issue_days: np.ndarray, length: int) -> np.ndarray:
    """Return the sine and cosine of the day of the year, of shape (2, sample, length)."""
    days = np.arange(issue_days.min() - length + 1, issue_days.max() + 1)
    angle = 2 * np.pi * get_day_of_year(days) / 366
    encoding = np.array([np.sin(angle), np.cos(angle)], np.float32)
    return sliding_window_view(encoding, length, axis=1)[:, issue_days - issue_days.min()]


def _interpolate_past_target(panel: Panel, samples: Samples, length: int) -> np.ndarray:
    """Return the target on each day, of shape (sample, length), linear in the observations inside the window.

    Interpolating the whole series before slicing it would leak the next observation.
    """
    age = panel.get_observation_age(samples.issue_days)
    week_count = max((length + 6) // 7, 2)  # the maximum number of observations in a window
    week_indexes = panel.get_week_index(samples.issue_days)[:, None] + np.arange(1 - week_count, 1)
    observations = panel.get_observations(samples.region_indexes[:, None], week_indexes)
    observations[age + 7 * (week_count - 1) >= length, 0] = np.nan
    observations = _interpolate_missing(observations)
    # Each day's position in weeks from the first observation, of shape (observation age, length).
    position = (np.arange(1 - length, 1) + np.arange(7)[:, None]) / 7 + week_count - 1
    left_index = np.floor(position).astype(int).clip(0, week_count - 2)
    fraction = (position - left_index).astype(np.float32)
    flat_indexes = left_index[age] + week_count * np.arange(len(observations))[:, None]
    left_value = observations.ravel()[flat_indexes]
    right_value = observations.ravel()[flat_indexes + 1]
    return left_value + (right_value - left_value) * fraction[age]


def _interpolate_missing(observations: np.ndarray) -> np.ndarray:
    """Fill each NaN in a (sample, week) array by linear interpolation, or by extrapolation at either end."""
    is_valid = ~np.isnan(observations)
    valid_count = is_valid.sum(axis=1, keepdims=True)
    valid_indexes = np.argsort(~is_valid, axis=1, kind="stable")
    left_rank = np.clip(is_valid.cumsum(axis=1) - 1, 0, np.maximum(valid_count - 2, 0))
    left_index = np.take_along_axis(valid_indexes, left_rank, axis=1)
    right_index = np.take_along_axis(valid_indexes, np.minimum(left_rank + 1, valid_count - 1), axis=1)
    left_value = np.take_along_axis(observations, left_index, axis=1)
    right_value = np.take_along_axis(observations, right_index, axis=1)
    offset = np.arange(observations.shape[1]) - left_index
    interpolated = left_value + (right_value - left_value) * offset / np.maximum(right_index - left_index, 1)
    return np.where(is_valid, observations, interpolated).astype(np.float32)
