"""Calendar functions. Throughout the package, a day is an integer count of days since 1970-01-01."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np

EPOCH = date(1970, 1, 1)
MAX_DIRECT_CONVERSIONS = 20_000  # larger arrays are converted through a lookup table
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def to_day(value: date) -> int:
    """Return the days from 1970-01-01 to `value`."""
    return (value - EPOCH).days


def to_date(day: int) -> date:
    """Return the date that is `day` days after 1970-01-01."""
    return EPOCH + timedelta(int(day))


def get_weekday(days: Any) -> Any:
    """Return the weekday of a day or of an array of days, with 0 for Monday."""
    return (days + 3) % 7


def _convert_days(convert: Callable[[np.ndarray], np.ndarray], days: np.ndarray) -> np.ndarray:
    """Apply `convert` to `days`. NumPy's calendar is slow, and millions of samples share a few thousand days."""
    if days.size > MAX_DIRECT_CONVERSIONS:
        first_day = days.min()
        return convert(np.arange(first_day, days.max() + 1).astype("datetime64[D]"))[days - first_day]
    return convert(days.astype("datetime64[D]"))


def get_day_of_year(days: np.ndarray) -> np.ndarray:
    """Return the day of the year of each day, with 1 for 1 January."""
    return _convert_days(lambda dates: (dates - dates.astype("datetime64[Y]")).astype(int) + 1, days)


def get_year(days: np.ndarray) -> np.ndarray:
    """Return the calendar year of each day."""
    return _convert_days(lambda dates: dates.astype("datetime64[Y]").astype(int) + 1970, days)


def get_month(days: np.ndarray) -> np.ndarray:
    """Return the month index of each day, with 0 for January."""
    return _convert_days(lambda dates: dates.astype("datetime64[M]").astype(int) % 12, days)


def find_period_ends(days: np.ndarray) -> np.ndarray | None:
    """Return the last day of each date's period, or None unless the dates label months, quarters or years.

    They do if all fall on the first of a month, or if each month has one and it falls in the middle.
    """
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    day_numbers = (dates - months).astype(int) + 1
    steps = np.diff(np.unique(months)).astype(int)
    if (day_numbers == 1).all():
        month_count = min(steps.min(), 12) if len(steps) > 1 else 1
    elif len(steps) > 1 and len(np.unique(days)) == len(steps) + 1 and np.isin(day_numbers, (14, 15, 16, 17)).all():
        month_count = 1
    else:
        return None
    return (months + np.timedelta64(month_count, "M")).astype("datetime64[D]").astype(np.int32) - 1


def get_season(days: np.ndarray) -> np.ndarray:
    """Return the season index of each day, from 0 for December to February to 3 for September to November."""
    return (get_month(days) + 1) % 12 // 3
