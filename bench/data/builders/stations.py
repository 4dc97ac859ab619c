"""Identifying the tables that are keyed by station, and interpolating their weather to the regions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.builders.panel_writer import PanelWriter
from bench.data.dates import get_year
from bench.data.panel import STATION_REPORTS_FILE
from bench.data.readers.columns import VARIABLE_BY_ROLE
from bench.data.readers.coordinates import STATION_ALIASES, CoordinatesById
from bench.data.readers.series import TimeSeries
from bench.data.variables import (
    TEMPERATURE_ROLES,
    compute_mean_temperature,
    find_variable,
    has_mean_temperature,
    infer_role,
)


def select_station_series(all_series: Sequence[TimeSeries], coordinates: CoordinatesById) -> list[TimeSeries]:
    """Return the weather series that have coordinates, and whose identifiers are not those of the target's regions.

    Args:
        all_series: All series of the data set.
        coordinates: The contents of the station table, if there is one.
    """
    target_series = [series for series in all_series if series.has_target]
    target_regions = {key for series in target_series for key in series.region_ids}
    target_headers = {series.region_header for series in target_series}

    def is_keyed_by_station(series: TimeSeries) -> bool:
        header = series.region_header
        if series.has_target or (target_regions.issuperset(series.region_ids) and header not in STATION_ALIASES):
            return False
        if not any(key in coordinates or key in series.coordinates for key in series.region_ids):
            return False
        if not header and len(series.region_ids) == 1 and len(target_regions) <= 1:
            return False  # a point download for the only region
        has_station_header = header in STATION_ALIASES and header not in target_headers
        return has_station_header or target_regions.isdisjoint(series.region_ids)

    return [series for series in all_series if series.variables and is_keyed_by_station(series)]


class StationWeather:
    """The weather of all stations. `coordinates`, from the station table, override those in the series' rows.

    Attributes:
        variables: The measured variables, and the mean temperature if it can only be derived from the extremes.
        statistics: The stations per year and the median distance to one, once `interpolate_layers` is exhausted.
    """

    def __init__(self, all_series: Sequence[TimeSeries], coordinates: CoordinatesById):
        self.series = all_series
        self._coordinates: CoordinatesById = {}
        for series in all_series:
            for station_id, row_number in zip(series.region_ids, series.region_row_numbers, strict=True):
                if station_id not in coordinates and station_id not in series.coordinates:
                    raise series.table.make_error(
                        row_number, f"station {station_id} has no coordinates. Add it to the table of stations."
                    )
                self._coordinates.setdefault(station_id, coordinates.get(station_id) or series.coordinates[station_id])
        measured = sorted({name for series in all_series for name in series.variables})
        self._measured_variables = measured
        self._derives_mean_temperature = has_mean_temperature(measured) and not find_variable("temperature", measured)
        self.variables = [*measured, VARIABLE_BY_ROLE["temperature"]] if self._derives_mean_temperature else measured
        self.statistics: dict[str, Any] = {}

    def interpolate_layers(
        self, region_coordinates: np.ndarray | None, reach_km: float, first_day: int, last_day: int, directory: Path
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and values of each of `variables`, of shape (region_count, day_count).

        Args:
            region_coordinates: Latitudes and longitudes in degrees, of shape (region_count, 2).
            reach_km: The maximum distance from a region to a station that it uses.
            first_day: The panel's first day.
            last_day: The panel's last day.
            directory: The panel's directory, into which STATION_REPORTS_FILE is written.
        """
        from bench.data.builders.interpolation import InverseDistanceInterpolator  # SciPy is slow to import

        table = self.series[0].table
        if region_coordinates is None:
            raise table.make_error(None, "it is keyed by station, so the regions need lat and lon. Add a static table.")
        station_ids = sorted(self._coordinates)
        coordinates = np.array([self._coordinates[station_id] for station_id in station_ids])
        interpolator = InverseDistanceInterpolator(coordinates, region_coordinates, reach_km)
        if np.isinf(interpolator.distances_km).all():
            remedy = "Check the lat and lon of both, or raise `source.reach_km`."
            raise table.make_error(None, f"no station is within {reach_km:g} km of a region. {remedy}")
        writer = PanelWriter(directory / "stations.npy", self._measured_variables, station_ids, first_day, last_day)
        writer.write_series(self.series, thread_count=2)
        has_report = np.zeros((len(station_ids), writer.day_count), bool)
        packed_reports = []
        extreme_layers = {}
        for name in self._measured_variables:
            values = writer.get_layer(name)
            has_value = ~np.isnan(values)
            has_report |= has_value
            packed_reports.append(np.packbits(has_value, axis=1))
            if infer_role(name) in TEMPERATURE_ROLES:
                layer = interpolator.interpolate_with_offsets(values)
                if self._derives_mean_temperature:
                    extreme_layers[name] = layer
            else:
                layer = interpolator.interpolate_values(values)
            yield name, layer
        mean_temperature = compute_mean_temperature(list(extreme_layers), extreme_layers.__getitem__)
        if mean_temperature is not None:
            yield VARIABLE_BY_ROLE["temperature"], mean_temperature
        writer.path.unlink()
        variables = [name.upper() for name in self._measured_variables]
        np.savez(
            directory / STATION_REPORTS_FILE, coordinates=coordinates, variables=variables, reported=packed_reports
        )
        years = get_year(np.arange(first_day, last_day + 1))
        active_masks = {str(year): np.asarray(has_report[:, years == year].any(axis=1)) for year in np.unique(years)}
        distances_km = [interpolator.compute_nearest_distances(mask) for mask in active_masks.values() if mask.any()]
        self.statistics = {
            "per_year": {year: int(mask.sum()) for year, mask in active_masks.items()},
            "median_km": float(np.median(distances_km)) if distances_km else None,
        }
