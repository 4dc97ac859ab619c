"""Station interpolation: its cross-validation error on the years before 2019, and its run time.

usage: python benchmarks/stations.py DATA    (the directory of droughted-stations)
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from timing import BENCH, enter_empty_workspace, measure_command, print_measurement

from bench.data.builders import interpolation
from bench.data.dates import get_month

FOLD_COUNT = 20


def cross_validate(coordinates: np.ndarray, values: np.ndarray, method: str) -> np.ndarray:
    """Return each station's `values` as the interpolator's `method` estimates them from the other folds."""
    estimates = np.empty_like(values)
    for fold_index in range(FOLD_COUNT):
        is_held_out = np.arange(len(coordinates)) % FOLD_COUNT == fold_index
        interpolator = interpolation.InverseDistanceInterpolator(
            coordinates[~is_held_out], coordinates[is_held_out], 500
        )
        estimates[is_held_out] = getattr(interpolator, method)(values[~is_held_out])
    return estimates


def print_errors(data: Path) -> None:
    """Print the mean absolute errors of precipitation in mm, and of maximum temperature in °C."""
    stations = pl.read_csv(data / "stations.csv")
    rows = pl.read_parquet(data / "station_weather.parquet").filter(pl.col("date").dt.year() < 2019)
    days = rows["date"].to_physical().to_numpy()
    cells = rows["station"].cast(pl.Enum(stations["station"])).to_physical().to_numpy(), days - days.min()
    precipitation, max_temperature = np.full((2, len(stations), np.ptp(days) + 1), np.nan, np.float32)
    precipitation[cells] = rows["PRECTOT"]
    max_temperature[cells] = rows["T2M_MAX"]
    coordinates = stations["lat", "lon"].to_numpy()
    months = get_month(np.arange(days.min(), days.max() + 1))
    for neighbor_count in (1, 4, 16, interpolation.NEIGHBOR_COUNT):
        interpolation.NEIGHBOR_COUNT = neighbor_count
        error = cross_validate(coordinates, precipitation, "interpolate_values") - precipitation
        error_sums = error[:, : error.shape[1] // 30 * 30].reshape(len(error), -1, 30).sum(axis=2)
        print(
            f"precipitation, {neighbor_count} neighbours: MAE {np.nanmean(abs(error)):.2f} a day,"
            f" {np.nanmean(abs(error_sums)):.1f} in 30 days"
        )
    for method in ("interpolate_values", "interpolate_with_offsets"):
        error = cross_validate(coordinates, max_temperature, method) - max_temperature
        monthly_bias = np.column_stack([np.nanmean(error[:, months == month], axis=1) for month in range(12)])
        anomaly_error = error - monthly_bias[:, months]
        yearly_error = np.nanmean(anomaly_error[:, : 365 * 19].reshape(len(error), 19, 365), axis=2)
        print(
            f"maximum temperature, {method}: MAE {np.nanmean(abs(error)):.2f};"
            f" of anomalies {np.nanmean(abs(anomaly_error)):.2f};"
            f" of yearly anomalies {np.nanmean(abs(yearly_error)):.3f}"
        )


def write_copies(data: Path, copy_count: int) -> None:
    """Write the data set to ./data with `copy_count` copies of each station, at jittered coordinates."""
    shutil.copytree(data, "data", copy_function=shutil.copyfile)
    random = np.random.default_rng(0)
    stations = pl.read_csv(data / "stations.csv")
    station_ids = [pl.col("station") + f"-{copy}" for copy in range(copy_count)]
    coordinates = pl.concat(stations.with_columns(station_id) for station_id in station_ids)
    coordinates.with_columns(
        pl.col(name) + random.normal(0, 0.3, len(coordinates)) for name in ("lat", "lon")
    ).write_csv("data/stations.csv")
    rows = pl.scan_parquet(data / "station_weather.parquet")
    pl.concat(rows.with_columns(station_id) for station_id in station_ids).sink_parquet("data/station_weather.parquet")


def main(data: Path) -> None:
    print_errors(data)
    baseline = None
    for copy_count in (1, 10):
        with enter_empty_workspace():
            write_copies(data, copy_count)
            measurement = measure_command([*BENCH, "data", "prepare", "droughted-stations", "--data", "data"])
        print_measurement(f"bench data prepare, {copy_count} times the stations", measurement, baseline)
        baseline = measurement


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
