"""Detecting an outlook's stale inputs. Each panel here ends on the issue day."""

import logging
from dataclasses import replace

import numpy as np

from bench.data.dates import to_date
from bench.data.panel import Panel
from bench.protocol.folds import Fold

STALE_DAYS = 3
OUTDATED_DAYS = 14  # a weekly observation is at most 8 days old when the next one is published
# Limits on the distance to a region's nearest reporting station, relative to the training period.
DISTANCE_INCREASE_LIMIT_KM = 100
DISTANCE_RATIO_LIMIT = 1.2  # applies only beyond REMOTE_DISTANCE_KM
REMOTE_DISTANCE_KM = 250
TRAINING_WINDOW_COUNT = 60
logger = logging.getLogger(__name__)


def warn_of_outdated_data(panel: Panel, reference_day: int) -> None:
    """Warn if the newest observation or weather in `panel` is OUTDATED_DAYS or more before `reference_day`."""
    newest_days = {"observation": int(panel.list_observation_days()[-1])}
    if panel.weather_variables:
        has_weather = np.any([~np.isnan(panel.get_layer(name)).all(axis=0) for name in panel.weather_variables], axis=0)
        newest_days["weather"] = panel.first_day + int(np.flatnonzero(has_weather).max(initial=0))
    for name, newest_day in newest_days.items():
        if reference_day - newest_day >= OUTDATED_DAYS:
            logger.warning(
                "The newest %s in this outlook is from %s, %d days before %s. Update the data for a current outlook.",
                name,
                to_date(newest_day),
                reference_day - newest_day,
                to_date(reference_day),
            )


def fill_last_observations(panel: Panel) -> Panel:
    """Forward-fill the observations of the last week. Return `panel` itself if none is missing."""
    missing_week_counts = _count_missing_weeks(panel)
    if not missing_week_counts.any():
        return panel
    observations = panel.observations.copy()
    observations[:, -1] = observations[np.arange(len(observations)), -1 - missing_week_counts]
    cache_directory = panel.cache_directory and panel.cache_directory / "latest"
    return replace(panel, observations=observations, cache_directory=cache_directory)


def describe_stale_inputs(fold: Fold) -> list[str | None]:
    """Return the outlook column `stale` for each region of the fold's panel: a description, or None."""
    notes = zip(
        _describe_late_observations(fold.panel),
        _describe_late_weather(fold.panel),
        _describe_distant_stations(fold),
        strict=True,
    )
    return ["; ".join(filter(None, region_notes)) or None for region_notes in notes]


def _count_missing_weeks(panel: Panel) -> np.ndarray:
    """Return the number of weeks since each region's last observation, of shape (region,)."""
    return np.asarray(np.argmax(~np.isnan(panel.observations[:, ::-1]), axis=1))


def _describe_late_observations(panel: Panel) -> list[str | None]:
    return [f"map {7 * week_count} days late" if week_count else None for week_count in _count_missing_weeks(panel)]


def _describe_late_weather(panel: Panel) -> list[str | None]:
    # A variable that a region never had has age 0, because the model was fitted without it.
    ages = np.array([np.isnan(values[:, ::-1]).argmin(axis=1) for values in panel.weather])
    notes: list[str | None] = []
    for variable_ages in ages.reshape(-1, len(panel.region_ids)).T:
        age_days = variable_ages.max(initial=0)
        is_stale = age_days > STALE_DAYS
        notes.append(f"{panel.variables[variable_ages.argmax()]} {age_days} days late" if is_stale else None)
    return notes


def _describe_distant_stations(fold: Fold) -> list[str | None]:
    """Return a note for each region whose nearest reporting station is much further away than in training."""
    panel = fold.panel
    notes: list[str | None] = [None] * len(panel.region_ids)
    region_coordinates = panel.get_coordinates()
    if panel.station_reports_path is None or region_coordinates is None:
        return notes
    from bench.data.builders.interpolation import InverseDistanceInterpolator  # SciPy is slow to import

    with np.load(panel.station_reports_path) as reports:
        interpolator = InverseDistanceInterpolator(
            reports["coordinates"], region_coordinates, fold.dataset.task.source.reach_km
        )
        packed_reports = dict(zip(reports["variables"].tolist(), reports["reported"], strict=True))

    def compute_distances(reported: np.ndarray, last_day: int) -> np.ndarray:
        end = max(last_day - panel.first_day + 1, 0)
        return interpolator.compute_nearest_distances(reported[:, max(end - STALE_DAYS - 1, 0) : end].any(axis=1))

    training_days = np.linspace(*fold.dataset.task.periods.get_days("train"), TRAINING_WINDOW_COUNT).astype(int)
    largest_km = np.zeros(len(notes))
    for variable, packed in packed_reports.items():
        reported = np.unpackbits(packed, axis=1).astype(bool)
        latest_km = compute_distances(reported, panel.last_day)
        window_km = np.ma.masked_invalid([compute_distances(reported, day) for day in training_days])
        training_km = np.ma.median(window_km, axis=0).filled(np.inf)
        remote_limit_km = np.maximum(DISTANCE_RATIO_LIMIT * training_km, REMOTE_DISTANCE_KM)
        limit_km = np.minimum(training_km + DISTANCE_INCREASE_LIMIT_KM, remote_limit_km)
        # With no station in range the weather is missing, which `_describe_late_weather` reports.
        for index in np.flatnonzero(np.isfinite(latest_km) & (latest_km > np.maximum(limit_km, largest_km))):
            largest_km[index] = latest_km[index]
            notes[index] = f"{variable} from {latest_km[index]:.0f} km away ({training_km[index]:.0f} km in training)"
    return notes
