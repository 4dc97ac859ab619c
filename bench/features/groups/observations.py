"""Features of a region's own past observations, its location and the season."""

from collections.abc import Iterator

import numpy as np

from bench.data.dates import get_day_of_year
from bench.data.panel import Panel
from bench.features.groups.feature import Feature, get_required_input
from bench.protocol.samples import Samples

MIN_TARGET_CHANGE = 0.02  # smaller weekly changes come from redrawn polygon borders, not from reclassification
WINDOW_WEEKS = 24  # the longest lag whose observation lies in the window on every weekday
WEEKS_PER_YEAR = 52


def compute_past_target_features(panel: Panel, samples: Samples) -> Iterator[Feature]:
    """Yield the groups "level" and "changes"."""
    week_indexes = panel.get_week_index(samples.issue_days)[:, None] - np.arange(WEEKS_PER_YEAR + 1)
    lagged = panel.get_observations(samples.region_indexes[:, None], week_indexes)  # (sample, lag)
    current = lagged[:, 0]
    window = lagged[:, : WINDOW_WEEKS + 1]
    yield Feature("score", "level", current)
    yield Feature("score_fraction", "level", current - np.round(current))
    yield Feature("map_age", "level", panel.get_observation_age(samples.issue_days))
    for lag in (1, 2, 4, 8, 13, WINDOW_WEEKS, WEEKS_PER_YEAR):
        yield Feature(f"change_{lag}w", "changes", current - lagged[:, lag], get_required_input(7 * lag + 7))
    changes = np.nan_to_num(window[:, :-1] - window[:, 1:])
    for name, is_event in (("rise", changes > MIN_TARGET_CHANGE), ("fall", changes < -MIN_TARGET_CHANGE)):
        weeks_since_event = np.where(is_event.any(axis=1), is_event.argmax(axis=1), WINDOW_WEEKS)
        yield Feature(f"weeks_since_{name}", "changes", weeks_since_event)
    has_changed = np.abs(changes) > MIN_TARGET_CHANGE
    yield Feature("last_step", "changes", changes[np.arange(len(changes)), has_changed.argmax(axis=1)])
    yield Feature("steps_13w", "changes", has_changed[:, :13].sum(axis=1))
    yield Feature("below_peak", "changes", np.fmax.reduce(window, axis=1) - current)
    yield Feature("above_trough", "changes", current - np.fmin.reduce(window, axis=1))


def compute_season_and_location_features(panel: Panel, samples: Samples) -> Iterator[Feature]:
    """Yield the groups "season" and "place"."""
    angle = 2 * np.pi * get_day_of_year(samples.issue_days) / 366
    yield Feature("season_sin", "season", np.sin(angle))
    yield Feature("season_cos", "season", np.cos(angle))
    for name in ("lat", "lon", "elevation"):
        if name in panel.static_names:
            yield Feature(name, "place", panel.static[samples.region_indexes, panel.static_names.index(name)])
