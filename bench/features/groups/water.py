"""Reference evapotranspiration and a bucket model of soil water."""

import numpy as np


def compute_reference_evapotranspiration(
    temperature: np.ndarray, temperature_range: np.ndarray | float, latitude: np.ndarray, day_of_year: np.ndarray
) -> np.ndarray:
    """Return mm per day, of shape (region, day), by Hargreaves' formula (FAO-56, equations 21 to 25 and 52).

    Args:
        temperature: The daily mean in °C, of shape (region, day).
        temperature_range: The daily maximum minus the minimum in °C, of shape (region, day), or a constant.
        latitude: In degrees, of shape (region,).
        day_of_year: From 1 to 366, of shape (day,).
    """
    year_angle = 2 * np.pi * np.arange(367) / 365
    phi = np.radians(latitude)[:, None]  # the symbol of FAO-56
    declination = 0.409 * np.sin(year_angle - 1.39)
    sunset_angle = np.arccos(np.clip(-np.tan(phi) * np.tan(declination), -1, 1))
    sine_term = sunset_angle * np.sin(phi) * np.sin(declination)
    cosine_term = np.cos(phi) * np.cos(declination) * np.sin(sunset_angle)
    radiation = (0.408 * 37.586 * (1 + 0.033 * np.cos(year_angle)) * (sine_term + cosine_term)).astype(np.float32)
    evapotranspiration = (
        0.0023
        * radiation[:, day_of_year]
        * np.maximum(temperature + 17.8, 0)
        * np.sqrt(np.maximum(temperature_range, 0))
    )
    return evapotranspiration.astype(np.float32)


def simulate_soil_water(
    precipitation: np.ndarray, reference_evapotranspiration: np.ndarray, capacities: tuple[int, ...]
) -> np.ndarray:
    """Return the storage of a bucket model as a fraction of its capacity, of shape (capacity, region, day).

    The daily loss is proportional to the storage. A day with a missing value leaves the storage unchanged.

    Args:
        precipitation: In mm, of shape (region, day).
        reference_evapotranspiration: In mm, of shape (region, day).
        capacities: In mm.
    """
    is_missing = np.isnan(precipitation + reference_evapotranspiration)
    inflow, potential_loss = (  # (day, 1, region)
        np.ascontiguousarray(np.where(is_missing, 0, daily).T)[:, None]
        for daily in (precipitation, reference_evapotranspiration)
    )
    capacity = np.array(capacities, np.float32)[:, None]
    storage = inflow / capacity  # the loop adds each day's carry-over in place
    retention = 1 - np.minimum(potential_loss / capacity, 1)
    previous_storage = np.full(storage.shape[1:], 0.5, np.float32)
    for day_storage, day_retention in zip(storage, retention, strict=True):
        day_storage += previous_storage * day_retention
        previous_storage = np.minimum(day_storage, 1, out=day_storage)
    return storage.transpose(1, 2, 0)
