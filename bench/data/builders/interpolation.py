"""Inverse distance weighting of daily station values. It is causal: a day's estimate uses no later day."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from bench.data.regions import to_cartesian

EARTH_RADIUS_KM = 6371
NEIGHBOR_COUNT = 8  # the reporting stations in each estimate
CANDIDATE_COUNT = 128  # the nearest stations that are considered, reporting or not
REFERENCE_COUNT = 64  # the stations against which a station's offset is estimated
MIN_DISTANCE_KM = 1  # shorter distances are clipped, to bound the weights
BLOCK_DAYS = 128  # stations without a value in a block are skipped


class InverseDistanceInterpolator:
    """Weights the nearest reporting stations by inverse squared chord distance.

    Args:
        station_coordinates: Latitudes and longitudes in degrees, of shape (station_count, 2).
        region_coordinates: The same, of shape (region_count, 2). A region with NaN gets no estimates.
        reach_km: The maximum distance from a region to a station that it uses.

    Attributes:
        distances_km: Of shape (region_count, candidate_count), ascending, and infinite beyond `reach_km`.
    """

    def __init__(self, station_coordinates: np.ndarray, region_coordinates: np.ndarray, reach_km: float):
        station_count = len(station_coordinates)
        self._tree = KDTree(EARTH_RADIUS_KM * to_cartesian(station_coordinates))
        has_coordinates = ~np.isnan(region_coordinates).any(axis=1)
        points = EARTH_RADIUS_KM * to_cartesian(region_coordinates[has_coordinates])
        ranks = np.arange(1, min(CANDIDATE_COUNT, station_count) + 1)
        distances_km, indexes = self._tree.query(points, ranks, distance_upper_bound=reach_km)
        self.distances_km = np.full((len(region_coordinates), len(ranks)), np.inf)
        self.distances_km[has_coordinates] = distances_km
        self._candidates = np.zeros(self.distances_km.shape, np.intp)
        # The tree returns the index `station_count` for neighbours beyond the bound.
        self._candidates[has_coordinates] = np.minimum(indexes, station_count - 1)
        self._weights = _compute_weights(self.distances_km)

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Return shape (region_count, day_count) from (station_count, day_count). NaN where no candidate reported."""
        estimates = np.empty((len(self._candidates), values.shape[1]), np.float32)

        def write_block(start: int) -> None:
            estimates[:, start : start + BLOCK_DAYS] = self._interpolate_block(values[:, start : start + BLOCK_DAYS])

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write_block, range(0, values.shape[1], BLOCK_DAYS)))
        return estimates

    def _interpolate_block(self, values: np.ndarray) -> np.ndarray:
        is_present = ~np.isnan(values)
        values = np.nan_to_num(values)
        is_usable = is_present.any(axis=1)[self._candidates] & (self._weights > 0)
        order = np.argsort(~is_usable, axis=1, kind="stable")
        candidates = np.take_along_axis(self._candidates, order, axis=1)
        weights = np.take_along_axis(self._weights * is_usable, order, axis=1)
        shape = (len(candidates), values.shape[1])
        weighted_sums = np.zeros(shape, np.float32)
        weight_sums = np.zeros(shape, np.float32)
        neighbor_counts = np.zeros(shape, np.uint8)
        for rank in range(is_usable.sum(axis=1).max()):
            # Nearly all regions need the first ranks, and a slice is faster than an index array.
            rows: slice | np.ndarray = slice(None)
            if rank >= NEIGHBOR_COUNT:
                rows = np.flatnonzero((neighbor_counts.min(axis=1) < NEIGHBOR_COUNT) & (weights[:, rank] > 0))
            station_indexes = candidates[rows, rank]
            if not len(station_indexes):
                break
            is_included = is_present[station_indexes] & (neighbor_counts[rows] < NEIGHBOR_COUNT)
            daily_weights = is_included * weights[rows, rank, None]
            neighbor_counts[rows] += is_included
            weight_sums[rows] += daily_weights
            weighted_sums[rows] += daily_weights * values[station_indexes]
        return np.asarray(weighted_sums / np.where(weight_sums > 0, weight_sums, np.nan))

    def interpolate_with_offsets(self, values: np.ndarray) -> np.ndarray:
        """Interpolate the anomalies from each station's offset, and add the offset of each region's first stations.

        Plain interpolation of temperature would jump whenever a station at another elevation opened, closed or missed
        a day. The shapes are those of `interpolate_values`.
        """
        offsets = self._estimate_offsets(values)
        estimates = self.interpolate_values(values - offsets)
        first_day_indexes = np.isnan(estimates).argmin(axis=1)
        is_reporting = ~np.isnan(values[self._candidates, first_day_indexes[:, None]])
        weights = self._weights * (is_reporting & (is_reporting.cumsum(axis=1) <= NEIGHBOR_COUNT))
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        estimates += _build_weight_matrix(self._candidates, weights, len(values)) @ np.nan_to_num(offsets)
        return estimates

    def _estimate_offsets(self, values: np.ndarray) -> np.ndarray:
        """Return the expanding mean of each station's value minus its neighbours' anomaly, in the shape of `values`."""
        station_count = len(values)
        ranks = np.arange(1, min(REFERENCE_COUNT, station_count) + 1)
        distances_km, neighbors = self._tree.query(self._tree.data, ranks)
        is_other_station = neighbors != np.arange(station_count)[:, None]
        weight_matrix = _build_weight_matrix(
            neighbors, _compute_weights(distances_km) * is_other_station, station_count
        )
        offsets_by_day = np.empty(values.shape[::-1], np.float32)
        offsets = np.zeros(station_count, np.float32)
        update_counts = np.zeros(station_count, np.float32)
        for day_index, day_values in enumerate(np.ascontiguousarray(values.T)):
            is_reporting = ~np.isnan(day_values)
            has_anomaly = is_reporting & (update_counts > 0)
            weight_sums = weight_matrix @ has_anomaly.astype(np.float32)
            anomalies = weight_matrix @ np.where(has_anomaly, day_values - offsets, 0) / np.maximum(weight_sums, 1e-30)
            is_updated = is_reporting & ((weight_sums > 0) | (update_counts == 0))
            update_counts += is_updated
            offsets += np.where(is_updated, day_values - anomalies - offsets, 0) / np.maximum(update_counts, 1)
            offsets_by_day[day_index] = offsets
        return offsets_by_day.T

    def compute_nearest_distances(self, is_reporting: np.ndarray) -> np.ndarray:
        """Return each region's distance in km to the nearest station in the mask `is_reporting`, or infinity."""
        return np.asarray(np.where(is_reporting[self._candidates], self.distances_km, np.inf).min(axis=1))


def _compute_weights(distances_km: np.ndarray) -> np.ndarray:
    return (np.maximum(distances_km, MIN_DISTANCE_KM) ** -2).astype(np.float32)


def _build_weight_matrix(station_indexes: np.ndarray, weights: np.ndarray, station_count: int) -> csr_array:
    rows, ranks = np.nonzero(weights)
    shape = (len(station_indexes), station_count)
    return csr_array((weights[rows, ranks], (rows, station_indexes[rows, ranks])), shape=shape)
