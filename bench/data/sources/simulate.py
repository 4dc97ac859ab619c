"""A seeded drought simulation in the DroughtED layout. Its counties do not exist."""

import io
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.stats import rankdata

from bench.data.dates import get_day_of_year, get_weekday, to_day

STATE_CENTRES = {
    41: (44, -120.5),
    53: (47.4, -120.5),
    6: (37.2, -119.5),
    8: (39, -105.5),
    20: (38.5, -98.4),
    48: (31.5, -99.3),
    19: (42, -93.5),
    13: (32.7, -83.4),
}
CLASS_PERCENTILES = (0.34, 0.21, 0.12, 0.06, 0.03)  # of soil moisture, for D0 to D4


def write_simulation(
    directory: Path, *, county_count: int = 160, years: range = range(2000, 2021), seed: int = 0
) -> None:
    """Write timeseries.parquet, soil_data.csv and the marker file SIMULATED.

    Args:
        directory: An existing directory.
        counties: The number of counties, which are spread over STATE_CENTRES.
        years: The calendar years to simulate.
        seed: The seed of the random number generator.
    """
    rng = np.random.default_rng(seed)
    states = np.resize(list(STATE_CENTRES), county_count)
    fips = states * 1000 + 900 + np.arange(county_count) // len(STATE_CENTRES)
    coordinates = np.array([STATE_CENTRES[state] for state in states]) + rng.uniform(-2.2, 2.2, (county_count, 2))
    days = np.arange(to_day(date(years[0], 1, 1)), to_day(date(years[-1], 12, 31)) + 1)
    weather = _simulate_weather(rng, coordinates, days)
    capacity = rng.uniform(120, 260, county_count)
    is_observation_day = get_weekday(days) == 1
    soil_moisture = _simulate_soil_moisture(weather, capacity)[:, is_observation_day]
    drought_levels = np.full((county_count, len(days)), np.nan)
    drought_levels[:, is_observation_day] = _simulate_drought_levels(rng, soil_moisture, days[is_observation_day])
    columns = {name: values.ravel().round(2) for name, values in weather.items()}
    keys = {"fips": fips.repeat(len(days)), "date": np.tile(days, county_count).astype("datetime64[D]")}
    table = pl.DataFrame({**keys, **columns, "score": drought_levels.ravel().round(4)}, nan_to_null=True)
    buffer = io.BytesIO()  # so that a full disk is an OSError
    table.write_parquet(buffer)
    (directory / "timeseries.parquet").write_bytes(buffer.getvalue())
    static = {"fips": fips, "lat": coordinates[:, 0], "lon": coordinates[:, 1], "capacity": capacity}
    (directory / "soil_data.csv").write_text(pl.DataFrame(static).write_csv(float_precision=3))
    (directory / "SIMULATED").write_text("Everything in this directory is simulated.\n")


def _sample_random_field(
    rng: np.random.Generator, coordinates: np.ndarray, day_count: int, *, length_scale: float, time_scale: float
) -> np.ndarray:
    """Return (county, day) noise of unit variance, correlated over `length_scale` degrees and `time_scale` days."""
    distance = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    noise = np.linalg.cholesky(np.exp(-distance / length_scale)) @ rng.standard_normal((len(coordinates), day_count))
    autocorrelation = np.exp(-1 / time_scale)
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise)


def _simulate_weather(rng: np.random.Generator, coordinates: np.ndarray, days: np.ndarray) -> dict[str, np.ndarray]:
    seasonal_cycle = -np.cos(2 * np.pi * (get_day_of_year(days) - 15) / 365.25)
    lat, lon = np.hsplit(coordinates, 2)
    regime = _sample_random_field(rng, coordinates, len(days), length_scale=12, time_scale=90)
    storm_noise = _sample_random_field(rng, coordinates, len(days), length_scale=4, time_scale=1.2)
    temperature_noise = _sample_random_field(rng, coordinates, len(days), length_scale=10, time_scale=4)
    storm_intensity = storm_noise + 0.16 * regime + 0.2 * seasonal_cycle * np.tanh((lon + 108) / 8)
    precipitation = np.maximum(storm_intensity - 0.5, 0) ** 1.4 * (12 + (lon + 120) / 6)
    temperature = 14 - 0.7 * (lat - 38) + 11 * seasonal_cycle + 3 * temperature_noise - 0.6 * regime
    diurnal_amplitude = np.clip(6 - 1.2 * storm_intensity, 1, None)
    return {
        "PRECTOT": precipitation,
        "T2M": temperature,
        "T2M_MAX": temperature + diurnal_amplitude,
        "T2M_MIN": temperature - diurnal_amplitude,
    }


def _simulate_soil_moisture(weather: dict[str, np.ndarray], capacity: np.ndarray) -> np.ndarray:
    """Return the (county, day) storage of a bucket model, in mm."""
    evapotranspiration = np.maximum(weather["T2M"], 0) * 0.2 + 0.4
    soil_moisture = np.empty_like(evapotranspiration)
    storage = capacity / 2
    for day in range(evapotranspiration.shape[1]):
        loss = (evapotranspiration[:, day] + storage / capacity) * storage / capacity
        storage = storage + weather["PRECTOT"][:, day] - loss
        soil_moisture[:, day] = storage
    return soil_moisture


def _simulate_drought_levels(rng: np.random.Generator, soil_moisture: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return (county, week) levels that move, in occasional random steps, toward the soil moisture's seasonal rank."""
    percentile = np.empty_like(soil_moisture)
    months = get_day_of_year(days) // 31
    for month in np.unique(months):
        is_in_month = months == month
        percentile[:, is_in_month] = rankdata(soil_moisture[:, is_in_month], axis=1) / (is_in_month.sum() + 1)
    max_level = len(CLASS_PERCENTILES)
    level_percentiles = np.array([CLASS_PERCENTILES[0] + 0.08, *CLASS_PERCENTILES])
    implied_levels = np.interp(-percentile, -level_percentiles, np.arange(max_level + 1))
    levels = np.empty_like(implied_levels)
    level = implied_levels[:, 0].round()
    for week in range(implied_levels.shape[1]):
        difference = implied_levels[:, week] - level
        is_updated = rng.random(len(level)) < np.minimum(0.115 * np.abs(difference), 0.5)
        step = np.clip(difference, -1, 1) * rng.uniform(0.3, 1.2, len(level))
        new_level = np.where(rng.random(len(level)) < 0.5, np.round(level + step), level + step)
        level = np.where(is_updated, np.clip(new_level, 0, max_level), level)
        levels[:, week] = level
    return levels
