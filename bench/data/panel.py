"""A data set as dense arrays."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.files import compute_digest
from bench.data.dates import to_date, to_day
from bench.data.forecasts import ForecastArchive

STATION_REPORTS_FILE = "station_reports.npz"


@dataclass(frozen=True, eq=False)
class Panel:
    """Daily weather, weekly observations of the target, and static values, by region.

    Missing values are NaN. Regions are in ascending order, and variables and static columns in ASCII order.
    """

    region_ids: list[str]
    variables: list[str]
    static_names: list[str]
    first_day: int
    first_observation_day: int
    weather: np.ndarray  # (variable, region, day)
    observations: np.ndarray  # (region, week)
    static: np.ndarray  # (region, column)
    row_count: int
    missing_fractions: dict[str, float]  # per variable, and for the target
    is_simulated: bool
    has_us_counties: bool  # whether the regions are five-digit county FIPS codes
    static_digest: str  # of the undated values: regions, variables and static columns
    day_checksums: np.ndarray  # (day,), of all values dated on that day
    covariates: list[str] = field(default_factory=list)  # the variables that hold the last published value
    stations: dict[str, Any] = field(default_factory=dict)  # station counts by year, and distances to regions
    # An .npz file of `coordinates`, `variables`, and `reported`, which is bit-packed (variable, station, day).
    station_reports_path: Path | None = None
    forecasts: ForecastArchive | None = None  # of the weather
    cache_directory: Path | None = None  # for arrays that are derived from this panel

    @classmethod
    def open(cls, directory: Path) -> Panel:
        """Return the panel that is cached in `directory`, with its arrays memory-mapped and read-only."""
        fields = json.loads((directory / "panel.json").read_text())
        for name in ("weather", "observations", "static", "day_checksums"):
            fields[name] = np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r"))
        fields["forecasts"] = ForecastArchive.open(directory)
        fields["station_reports_path"] = directory / STATION_REPORTS_FILE if fields.get("stations") else None
        # A sibling directory, so that the panel and its derived arrays are rebuilt independently.
        return cls(**fields, cache_directory=directory.with_suffix(".derived"))

    @property
    def last_day(self) -> int:
        """The last day of `weather`."""
        return self.first_day + self.weather.shape[2] - 1

    @property
    def fingerprint(self) -> str:
        """A hash of all values."""
        return compute_digest(self.compute_digests(self.last_day))

    def compute_digests(self, last_day: int) -> dict[str, str]:
        """Return a hash of the static values, and of each calendar year's values up to `last_day` by its last date."""
        last_day = min(last_day, self.last_day)
        digests = {"static": self.static_digest}
        start = self.first_day
        while start <= last_day:
            end = min(to_day(date(to_date(start).year, 12, 31)), last_day)
            checksums = self.day_checksums[start - self.first_day : end - self.first_day + 1]
            digests[str(to_date(end))] = hashlib.sha256(checksums.tobytes()).hexdigest()[:16]
            start = end + 1
        return digests

    @property
    def weather_variables(self) -> list[str]:
        """The variables that are not covariates."""
        return [name for name in self.variables if name not in self.covariates]

    def get_layer(self, name: str) -> np.ndarray:
        """Return the values of the variable `name`, of shape (region, day)."""
        return np.asarray(self.weather[self.variables.index(name)])

    def get_week_index(self, days: Any) -> Any:
        """Return the index in `observations` of the last observation on or before each of `days`."""
        return (days - self.first_observation_day) // 7

    def get_observation_age(self, days: Any) -> Any:
        """Return the days since the last observation date, from 0 to 6, for each of `days`."""
        return (days - self.first_observation_day) % 7

    def list_observation_days(self) -> np.ndarray:
        """Return the days on which any region has an observation, in ascending order."""
        return self.first_observation_day + 7 * np.flatnonzero(~np.isnan(self.observations).all(axis=0))

    def get_observations(self, region_indexes: np.ndarray, week_indexes: np.ndarray) -> np.ndarray:
        """Return the target values at the indexes, in their broadcast shape. A week outside the data gives NaN."""
        week_count = self.observations.shape[1]
        if week_indexes.size and week_indexes.min() >= 0 and week_indexes.max() < week_count:
            return self.observations[region_indexes, week_indexes]
        is_in_range = (week_indexes >= 0) & (week_indexes < week_count)
        values = self.observations[region_indexes, np.where(is_in_range, week_indexes, 0)]
        return np.where(is_in_range, values, np.float32("nan"))

    def get_coordinates(self) -> np.ndarray | None:
        """Return latitude and longitude in degrees, of shape (region, 2), or None if the static table lacks them."""
        return extract_coordinates(self.static, self.static_names)

    def select(self, region_ids: Sequence[str], variables: Sequence[str]) -> Panel:
        """Return these regions and variables, in this order. A region that the panel lacks is all missing values."""
        if list(region_ids) == self.region_ids and list(variables) == self.variables:
            return self
        index_by_id = {region_id: index for index, region_id in enumerate(self.region_ids)}
        indexes = np.array([index_by_id.get(region_id, -1) for region_id in region_ids])

        def take_regions(array: np.ndarray, axis: int) -> np.ndarray:
            selected = np.take(array, indexes, axis)
            np.moveaxis(selected, axis, 0)[indexes < 0] = np.nan
            return np.asarray(selected)

        weather = np.empty((len(variables), len(indexes), self.weather.shape[2]), np.float32)
        for layer, name in zip(weather, variables, strict=True):
            layer[:] = take_regions(self.get_layer(name), 0)
        return replace(
            self,
            region_ids=list(region_ids),
            variables=list(variables),
            covariates=[name for name in variables if name in self.covariates],
            weather=weather,
            observations=take_regions(self.observations, 0),
            static=take_regions(self.static, 0),
            forecasts=self.forecasts and replace(self.forecasts, values=take_regions(self.forecasts.values, 1)),
            cache_directory=self.cache_directory and self.cache_directory / compute_digest([region_ids, variables]),
        )

    def summarize(self) -> dict[str, Any]:
        """Return the panel's dimensions and missing fractions, under the keys of `bench data prepare --json`."""
        return {
            "counties": len(self.region_ids),
            "rows": self.row_count,
            "first_date": str(to_date(self.first_day)),
            "last_date": str(to_date(self.last_day)),
            "variables": self.variables,
            "covariates": self.covariates,
            "stations": self.stations,
            "static_columns": len(self.static_names),
            "gaps": self.missing_fractions,
        }


def extract_coordinates(static: np.ndarray, names: list[str]) -> np.ndarray | None:
    """Return the lat and lon columns of `static`, of shape (region, 2), or None if `names` lacks either."""
    return static[:, [names.index("lat"), names.index("lon")]] if {"lat", "lon"} <= set(names) else None
