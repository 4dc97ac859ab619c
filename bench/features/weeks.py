"""The weeks after an issue date, and the two weather series that scenarios and forecasts describe.

A week runs from one observation's date to the day before the next, and includes only days after the issue date.
"""

import numpy as np

from bench.data.panel import Panel
from bench.data.variables import compute_mean_temperature, find_variable

PRECIPITATION = 0
TEMPERATURE = 1


def get_weather_layers(panel: Panel) -> dict[int, np.ndarray]:
    """Return whichever of daily precipitation and mean temperature the panel has, each of shape (region, day)."""
    layers = {}
    if name := find_variable("precipitation", panel.weather_variables):
        layers[PRECIPITATION] = panel.get_layer(name)
    if (temperature := compute_mean_temperature(panel.weather_variables, panel.get_layer)) is not None:
        layers[TEMPERATURE] = temperature
    return layers


def get_future_weeks(panel: Panel, issue_days: np.ndarray, week_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each week's first day and its length in days, of shape (sample, week). The first may have 0 to 6 days."""
    week_starts = (issue_days - panel.get_observation_age(issue_days))[:, None] + 7 * np.arange(week_count)
    first_days = np.maximum(week_starts, issue_days[:, None] + 1)
    return first_days, week_starts + 7 - first_days
