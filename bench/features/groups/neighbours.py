"""Features of each region's nearest neighbours."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from bench.data.panel import Panel
from bench.data.regions import to_cartesian
from bench.data.variables import find_variable
from bench.features.groups.climatology import ClimatologyStore, RollingMean, get_fortnight
from bench.features.groups.feature import Feature
from bench.features.groups.observations import MIN_TARGET_CHANGE
from bench.protocol.samples import Samples

NEIGHBOUR_COUNTS = (6, 25, 100)
# The mean of a larger fraction of the regions is near the global mean, which identifies the date and little else.
MAX_NEIGHBOUR_FRACTION = 0.25


def compute_neighbour_features(panel: Panel, samples: Samples, climatologies: ClimatologyStore) -> Iterator[Feature]:
    """Yield the groups "nearby maps" and "nearby rain". There are none if too few regions have coordinates."""
    coordinates = panel.get_coordinates()
    if coordinates is None:
        return
    located_regions = np.flatnonzero(~np.isnan(coordinates).any(axis=1))
    weights_by_count = {
        count: _build_neighbour_weights(coordinates, located_regions, count)
        for count in NEIGHBOUR_COUNTS
        if count <= MAX_NEIGHBOUR_FRACTION * len(located_regions)
    }
    if not weights_by_count:
        return
    yield from _compute_target_features(panel, samples, weights_by_count)
    if precipitation_name := find_variable("precipitation", panel.weather_variables):
        weights = weights_by_count[NEIGHBOUR_COUNTS[0]]
        precipitation = _average_neighbours(weights, np.maximum(panel.get_layer(precipitation_name), 0))
        yield from _compute_precipitation_features(panel, samples, climatologies, RollingMean(precipitation))


def _compute_target_features(
    panel: Panel, samples: Samples, weights_by_count: dict[int, csr_array]
) -> Iterator[Feature]:
    week_indexes = panel.get_week_index(samples.issue_days)
    cells = samples.region_indexes, week_indexes
    current = panel.observations[cells]
    weekly_series = {f"change_{lag}w": _compute_differences(panel.observations, lag) for lag in (1, 2, 4)}
    weekly_series["rising"] = np.heaviside(weekly_series["change_1w"] - MIN_TARGET_CHANGE, 0)
    weekly_series["falling"] = np.heaviside(-weekly_series["change_1w"] - MIN_TARGET_CHANGE, 0)
    for count, weights in weights_by_count.items():
        for name, values in weekly_series.items():
            mean = _average_neighbours(weights, values)[cells]
            yield Feature(f"near{count}_{name}", "nearby maps", mean, "neighbours")
        difference = _average_neighbours(weights, panel.observations)[cells] - current
        yield Feature(f"near{count}_gap", "nearby maps", difference, "neighbours")
    count = NEIGHBOUR_COUNTS[0]
    neighbour_indexes = _get_neighbour_indexes(weights_by_count[count], count)[samples.region_indexes]
    differences = panel.observations[neighbour_indexes, week_indexes[:, None]] - current[:, None]
    yield Feature("near6_lowest", "nearby maps", np.fmin.reduce(differences, axis=1), "neighbours")
    yield Feature("near6_highest", "nearby maps", np.fmax.reduce(differences, axis=1), "neighbours")


def _compute_precipitation_features(
    panel: Panel, samples: Samples, climatologies: ClimatologyStore, precipitation: RollingMean
) -> Iterator[Feature]:
    region_indexes = samples.region_indexes.astype(np.int64)
    day_indexes = samples.issue_days - panel.first_day
    days_since_observation = panel.get_observation_age(samples.issue_days) + 1
    total = precipitation.compute(region_indexes, day_indexes, days_since_observation) * days_since_observation
    yield Feature("near6_rain_since_map", "nearby rain", total, "neighbours")
    fortnights = get_fortnight(samples.issue_days)
    for length in (7, 30, 90):
        name = f"near6_spi_{length}d"
        series = precipitation.make_cube_root_series(length)
        climatology = climatologies.get_climatology(name, series, slice(None), panel.first_day)
        anomaly = climatology.compute_anomaly(series(region_indexes, day_indexes), region_indexes, fortnights)
        yield Feature(name, "nearby rain", anomaly, "neighbours")


def _build_neighbour_weights(coordinates: np.ndarray, located_regions: np.ndarray, count: int) -> csr_array:
    """Return a (region, region) matrix that weights each region's `count` nearest neighbours by 1 / sqrt(rank)."""
    points = to_cartesian(coordinates[located_regions])
    _, nearest = KDTree(points).query(points, count + 1)
    rows = located_regions.repeat(count)
    columns = located_regions[nearest[:, 1:]].ravel()  # the nearest point is the region itself
    weights = np.tile(1 / np.sqrt(np.arange(1, count + 1, dtype=np.float32)), len(located_regions))
    return csr_array((weights, (rows, columns)), shape=(len(coordinates), len(coordinates)))


def _get_neighbour_indexes(weights: csr_array, count: int) -> np.ndarray:
    """Return shape (region, count). The row of a region without coordinates repeats its own index."""
    indexes = np.arange(weights.shape[0])[:, None].repeat(count, axis=1)
    indexes[np.diff(weights.indptr) > 0] = weights.indices.reshape(-1, count)
    return indexes


def _average_neighbours(weights: csr_array, values: np.ndarray) -> np.ndarray:
    """Return the weighted mean of `values`, of shape (region, time), over the neighbours that have a value."""
    is_valid = ~np.isnan(values)
    total_weight = weights @ is_valid.astype(np.float32)
    return weights @ np.where(is_valid, values, 0) / np.where(total_weight > 0, total_weight, np.nan)


def _compute_differences(observations: np.ndarray, lag: int) -> np.ndarray:
    return observations - np.pad(observations, ((0, 0), (lag, 0)), constant_values=np.nan)[:, :-lag]


def build_adjacency(coordinates: np.ndarray, neighbour_count: int) -> csr_array:
    """Return the symmetric graph of each region's nearest neighbours. `coordinates` are (region, 2) degrees."""
    located = np.flatnonzero(~np.isnan(coordinates).any(axis=1))
    points = to_cartesian(coordinates[located])
    _, neighbours = KDTree(points).query(points, np.arange(1, min(neighbour_count + 1, len(points)) + 1))
    rows = located.repeat(neighbours.shape[1])
    columns = located[neighbours.ravel()]
    edges = rows[rows != columns], columns[rows != columns]
    matrix = csr_array((np.ones(len(edges[0]), np.float32), edges), shape=(len(coordinates),) * 2)
    return matrix.maximum(matrix.T)
