"""The feature table of a set of samples, computed a block of regions at a time and cached."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from bench.core.files import create_mapped_array
from bench.data.panel import Panel
from bench.features.cache import get_or_build_arrays
from bench.features.groups.climatology import ClimatologyStore
from bench.features.groups.feature import Feature
from bench.features.groups.neighbours import compute_neighbour_features
from bench.features.groups.observations import compute_past_target_features, compute_season_and_location_features
from bench.features.groups.weather import WeatherFeatureBuilder
from bench.protocol.samples import Samples

BLOCK_SIZE = 128  # regions


@dataclass(frozen=True)
class FeatureTable:
    """Each feature's name, group and required `sees` entry, and float32 `values` of shape (feature, sample)."""

    names: np.ndarray
    groups: np.ndarray
    required_inputs: np.ndarray
    values: np.ndarray


def fit_feature_table(
    panel: Panel, samples: Samples, training_days: tuple[int, int]
) -> tuple[FeatureTable, ClimatologyStore]:
    """Build the table, and in the same pass fit the climatologies of the samples' regions on `training_days`."""
    has_region = np.isin(np.arange(len(panel.region_ids)), samples.region_indexes)

    def write_arrays(directory: Path) -> None:
        climatologies = ClimatologyStore({}, has_region, training_days)
        _write_table(panel, samples, climatologies, directory)
        np.save(directory / "climatology_names.npy", np.array(list(climatologies.arrays), str))
        np.save(directory / "climatologies.npy", np.array(list(climatologies.arrays.values()), np.float32))

    arrays = get_or_build_arrays(panel, ["features", samples.compute_digest(), training_days], write_arrays)
    climatology_arrays = dict(zip(arrays["climatology_names"].tolist(), np.array(arrays["climatologies"]), strict=True))
    return _to_table(arrays), ClimatologyStore(climatology_arrays, has_region)


def build_feature_table(
    panel: Panel, samples: Samples, climatologies: ClimatologyStore, state_digest: str
) -> FeatureTable:
    """Build the table with fitted climatologies. `state_digest` identifies them in the cache."""
    key = ["features", samples.compute_digest(), state_digest]
    return _to_table(
        get_or_build_arrays(panel, key, lambda directory: _write_table(panel, samples, climatologies, directory))
    )


def _to_table(arrays: dict[str, np.ndarray]) -> FeatureTable:
    names, groups, required_inputs = arrays["labels"]
    return FeatureTable(names, groups, required_inputs, arrays["values"])


def _write_table(panel: Panel, samples: Samples, climatologies: ClimatologyStore, directory: Path) -> None:
    neighbour_features = list(compute_neighbour_features(panel, samples, climatologies))
    values = None
    for block_index in np.unique(samples.region_indexes // BLOCK_SIZE):
        rows = np.flatnonzero(samples.region_indexes // BLOCK_SIZE == block_index)
        block = slice(block_index * BLOCK_SIZE, (block_index + 1) * BLOCK_SIZE)
        local_features = list(_compute_local_features(panel, block, samples[rows], climatologies))
        if values is None:
            values = create_mapped_array(
                directory / "values.npy", (len(local_features) + len(neighbour_features), len(samples)), np.float32
            )
            labels = [
                (feature.name, feature.group, feature.required_input) for feature in local_features + neighbour_features
            ]
            np.save(directory / "labels.npy", np.array(labels).T)
            for index, feature in enumerate(neighbour_features, len(local_features)):
                values[index] = feature.values
        values[: len(local_features), rows] = [feature.values for feature in local_features]


def _compute_local_features(
    panel: Panel, block: slice, samples: Samples, climatologies: ClimatologyStore
) -> Iterable[Feature]:
    weather = WeatherFeatureBuilder(panel, block, samples, climatologies)
    return chain(
        compute_past_target_features(panel, samples),
        compute_season_and_location_features(panel, samples),
        weather.compute_features(),
    )
