"""Selection of the regions that the spatial split holds out."""

import warnings

import numpy as np

from bench.core.errors import BenchError
from bench.data.panel import Panel
from bench.data.regions import to_cartesian

HOLDOUT_FRACTION = 0.2
CLUSTER_COUNT = 20
KMEANS_ITERATIONS = 20


def select_holdout_regions(panel: Panel, region_indexes: np.ndarray, seed: int) -> np.ndarray:
    """Return a subset of `region_indexes` that consists of whole US states, or else of whole k-means clusters.

    Groups are drawn with `seed` until they hold HOLDOUT_FRACTION of the regions. At least one is left to fit on.
    """
    groups = _assign_groups(panel, region_indexes)
    group_ids, group_sizes = np.unique(groups[groups >= 0], return_counts=True)
    if len(group_ids) < 2:
        raise BenchError(
            "The split 'spatial' requires counties of at least two US states, or regions with at least two distinct"
            " coordinates. Add the columns lat and lon to the static table, add regions, or use another split."
        )
    order = np.random.default_rng(seed).permutation(len(group_ids))[:-1]
    holdout_count = np.count_nonzero(group_sizes[order].cumsum() / len(region_indexes) < HOLDOUT_FRACTION) + 1
    return np.asarray(region_indexes[np.isin(groups, group_ids[order[:holdout_count]])])


def _assign_groups(panel: Panel, region_indexes: np.ndarray) -> np.ndarray:
    """Return each region's state code or cluster label. The label is -1 for a region without coordinates."""
    if panel.has_us_counties:
        state_codes = np.array([int(panel.region_ids[index]) // 1000 for index in region_indexes])
        if len(set(state_codes)) > 1:
            return state_codes
    groups = np.full(len(region_indexes), -1)
    coordinates = panel.get_coordinates()
    if coordinates is None:
        return groups
    has_coordinates = ~np.isnan(coordinates[region_indexes]).any(axis=1)
    if has_coordinates.any():
        groups[has_coordinates] = _cluster_coordinates(coordinates[region_indexes[has_coordinates]])
    return groups


def _cluster_coordinates(coordinates: np.ndarray) -> np.ndarray:
    """Return k-means labels on the unit sphere. Like states, the clusters do not depend on the split's seed."""
    from scipy.cluster.vq import kmeans2  # SciPy is slow to import

    points = to_cartesian(coordinates)
    initial_centroids = np.random.default_rng(0).permutation(np.unique(points, axis=0))[:CLUSTER_COUNT]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # its label is then unused
        _, labels = kmeans2(points, initial_centroids, iter=KMEANS_ITERATIONS, minit="matrix")
    return np.asarray(labels)
