"""A column of the feature table, and the groups of columns."""

from typing import NamedTuple

import numpy as np

from bench.protocol.task import WINDOW_DAYS

FORECAST_GROUP = "weather forecast"
GROUPS = (
    "level", "changes", "season", "place", "rain", "rain anomalies", "normal rain", "water balance",
    "soil water", "implied class", "other weather", "nearby maps", "nearby rain", "covariates", FORECAST_GROUP,
)  # fmt: skip
WEATHER_GROUPS = (
    "rain", "rain anomalies", "normal rain", "water balance", "soil water", "implied class", "other weather",
    "nearby rain", FORECAST_GROUP,
)  # fmt: skip
PAST_TARGET_GROUPS = ("level", "changes", "implied class", "nearby maps")


class Feature(NamedTuple):
    """A column of the feature table.

    Attributes:
        name: The column name.
        group: One of GROUPS.
        values: Shape (sample,).
        required_input: The entry of `Model.sees` that gives access to it: "window", "history" or "neighbours".
    """

    name: str
    group: str
    values: np.ndarray
    required_input: str = "window"


def get_required_input(lookback_days: int) -> str:
    """Return the entry of `Model.sees` that gives access to `lookback_days` of past data."""
    return "window" if lookback_days <= WINDOW_DAYS else "history"
