"""Features of a region's own weather, from whichever variables the panel has."""

import re
from collections.abc import Iterator

import numpy as np

from bench.data.dates import get_day_of_year
from bench.data.panel import Panel
from bench.data.variables import compute_mean_temperature, find_variable
from bench.features.groups.climatology import (
    FORTNIGHT_COUNT,
    Climatology,
    ClimatologyStore,
    RollingMean,
    SeriesFunction,
    get_fortnight,
)
from bench.features.groups.feature import Feature, get_required_input
from bench.features.groups.water import compute_reference_evapotranspiration, simulate_soil_water
from bench.protocol.samples import Samples, get_current_values

REDUNDANT_VARIABLES = re.compile("T2M_MIN|T2MWET|T2MDEW|TS|PS|WS10M_.*|WS50M.*")  # nearly collinear with others
SOIL_CAPACITIES = (40, 150, 500)  # in mm
DEFAULT_LATITUDE = 40.0  # in degrees, for a panel without coordinates
DEFAULT_TEMPERATURE_RANGE = 12.0  # in °C, for a panel without daily extremes
# The z-scores of the US Drought Monitor's percentiles for D4 to D0, of the median and of a wet extreme, with the
# drought level of each. They define an index of the weather, so they are the same for every TargetSpec.
USDM_LEVEL_BY_ANOMALY = {-2.05: 5, -1.64: 4, -1.28: 3, -0.84: 2, -0.52: 1, 0.0: 0, 3.0: -3}


class WeatherFeatureBuilder:
    """Computes the weather and covariate features of a block of regions.

    Args:
        panel: The data that `samples` index.
        block: A slice of the panel's regions.
        samples: The samples of those regions.
        climatologies: The reference for anomalies. A store that is being fitted is fitted for `block`.
    """

    def __init__(self, panel: Panel, block: slice, samples: Samples, climatologies: ClimatologyStore):
        self._panel = panel
        self._block = block
        self._samples = samples
        self._climatologies = climatologies
        self._region_indexes = samples.region_indexes - np.int64(block.start)  # within the block
        self._day_indexes = samples.issue_days - panel.first_day
        self._fortnights = get_fortnight(samples.issue_days)
        self._layers = {name: panel.get_layer(name)[block] for name in panel.weather_variables}
        self._precipitation_name = find_variable("precipitation", panel.weather_variables)
        self._temperature_name = find_variable("temperature", panel.weather_variables)
        temperature = compute_mean_temperature(panel.weather_variables, self._layers.__getitem__)
        if temperature is not None:
            self._temperature_name = self._temperature_name or "T2M"
            self._layers[self._temperature_name] = temperature

    def compute_features(self) -> Iterator[Feature]:
        """Yield the features in the order of the table's columns."""
        if self._precipitation_name:
            precipitation = np.maximum(self._layers[self._precipitation_name], 0)
            features = list(self._compute_precipitation_features(RollingMean(precipitation)))
            if self._temperature_name:
                features += self._compute_water_balance_features(precipitation, self._layers[self._temperature_name])
            yield from features
            yield from self._compute_implied_class_features({feature.name: feature.values for feature in features})
        for name, layer in self._layers.items():
            if name != self._precipitation_name and not REDUNDANT_VARIABLES.fullmatch(name):
                rolling_mean = RollingMean(layer)
                for length in (7, 30):
                    series = rolling_mean.make_series(length)
                    yield self._make_anomaly_feature(f"{name}_anomaly_{length}d", "other weather", series)
                if name == self._temperature_name:
                    yield Feature("warmth_14d", "other weather", self._evaluate_series(rolling_mean.make_series(14)))
        for name in self._panel.covariates:
            yield from self._compute_covariate_features(name)

    def _evaluate_series(self, series: SeriesFunction, lag: int = 0) -> np.ndarray:
        """Return the series' values `lag` days before each issue date, of shape (sample,)."""
        return series(self._region_indexes, self._day_indexes - lag)

    def _get_climatology(self, name: str, series: SeriesFunction) -> Climatology:
        return self._climatologies.get_climatology(name, series, self._block, self._panel.first_day)

    def _compute_anomaly(self, climatology: Climatology, values: np.ndarray) -> np.ndarray:
        return climatology.compute_anomaly(values, self._region_indexes, self._fortnights)

    def _make_anomaly_feature(
        self, name: str, group: str, series: SeriesFunction, required_input: str = "window"
    ) -> Feature:
        anomaly = self._compute_anomaly(self._get_climatology(name, series), self._evaluate_series(series))
        return Feature(name, group, anomaly, required_input)

    def _compute_covariate_features(self, name: str) -> Iterator[Feature]:
        series = RollingMean(self._panel.get_layer(name)[self._block]).make_series(1)
        current = self._evaluate_series(series)
        yield Feature(f"{name}_level", "covariates", current)
        yield self._make_anomaly_feature(f"{name}_anomaly", "covariates", series)
        for lag in (14, 60):
            yield Feature(f"{name}_change_{lag}d", "covariates", current - self._evaluate_series(series, lag))

    def _compute_precipitation_features(self, precipitation: RollingMean) -> Iterator[Feature]:
        regions = self._region_indexes
        days = self._day_indexes
        age = self._panel.get_observation_age(self._samples.issue_days)
        # An observation reflects precipitation up to the morning of its date, so that day counts toward the next one.
        yield Feature("rain_since_map", "rain", precipitation.compute(regions, days, age + 1) * (age + 1))
        yield Feature("rain_map_week", "rain", precipitation.compute(regions, days - age - 1, 7) * 7)
        for length in (3, 7, 14, 30, 90):
            yield Feature(f"rain_{length}d", "rain", precipitation.compute(regions, days, length) * length)
        for length in (14, 30, 60, 90, 180, 365, 730):
            series = precipitation.make_cube_root_series(length)
            yield self._make_anomaly_feature(f"spi_{length}d", "rain anomalies", series, get_required_input(length))

        daily_normal = self._get_climatology("normal_rain", precipitation.make_series(14)).mean
        normal_totals = {  # by offset in fortnights from the issue date
            offset: daily_normal[regions, (self._fortnights + offset) % FORTNIGHT_COUNT] * 14 for offset in range(-1, 4)
        }
        normal_next_6w = np.sum([normal_totals[offset] for offset in (1, 2, 3)], axis=0)
        normal_trend = (normal_totals[2] + normal_totals[3] + 1) / (normal_totals[-1] + normal_totals[0] + 1)
        annual_normal = daily_normal.mean(axis=1)[regions] * 365
        yield Feature("normal_rain_next_2w", "normal rain", normal_totals[1])
        yield Feature("normal_rain_next_6w", "normal rain", normal_next_6w)
        yield Feature("normal_rain_trend", "normal rain", normal_trend)
        yield Feature("normal_rain_year", "normal rain", annual_normal)
        yield Feature("normal_share_next_6w", "normal rain", normal_next_6w / (annual_normal + 1))
        for length in (7, 30):
            surplus = (precipitation.compute(regions, days, length) - daily_normal[regions, self._fortnights]) * length
            yield Feature(f"rain_surplus_{length}d", "rain anomalies", surplus / np.sqrt(annual_normal + 1))

    def _compute_evapotranspiration(self, temperature: np.ndarray) -> np.ndarray:
        panel = self._panel
        coordinates = panel.get_coordinates()
        latitude = np.full(len(panel.region_ids), DEFAULT_LATITUDE) if coordinates is None else coordinates[:, 0]
        day_of_year = get_day_of_year(np.arange(panel.first_day, panel.last_day + 1))
        maximum_name = find_variable("max-temperature", panel.weather_variables)
        minimum_name = find_variable("min-temperature", panel.weather_variables)
        temperature_range: np.ndarray | float = DEFAULT_TEMPERATURE_RANGE
        if maximum_name and minimum_name:
            temperature_range = self._layers[maximum_name] - self._layers[minimum_name]
        return compute_reference_evapotranspiration(temperature, temperature_range, latitude[self._block], day_of_year)

    def _compute_water_balance_features(self, precipitation: np.ndarray, temperature: np.ndarray) -> Iterator[Feature]:
        evapotranspiration = self._compute_evapotranspiration(temperature)
        mean_evapotranspiration = RollingMean(evapotranspiration)
        mean_balance = RollingMean(precipitation - evapotranspiration)
        for length in (14, 60):
            series = mean_evapotranspiration.make_series(length)
            yield self._make_anomaly_feature(f"demand_anomaly_{length}d", "water balance", series)
        for length in (30, 90, 180):
            yield self._make_anomaly_feature(f"spei_{length}d", "water balance", mean_balance.make_series(length))
        storages = simulate_soil_water(precipitation, evapotranspiration, SOIL_CAPACITIES)
        for capacity, storage in zip(SOIL_CAPACITIES, storages, strict=True):
            yield from self._compute_soil_water_features(capacity, storage, mean_balance)

    def _compute_soil_water_features(
        self, capacity: int, storage: np.ndarray, mean_balance: RollingMean
    ) -> Iterator[Feature]:
        def get_storage(region_indexes: np.ndarray, day_indexes: np.ndarray) -> np.ndarray:
            is_missing = np.isnan(mean_balance.compute(region_indexes, day_indexes, 30))
            return np.where(is_missing, np.nan, storage[region_indexes, day_indexes.clip(0, storage.shape[1] - 1)])

        climatology = self._get_climatology(f"soil_{capacity}mm", get_storage)
        current_storage = self._evaluate_series(get_storage)
        anomaly = self._compute_anomaly(climatology, current_storage)
        lagged_anomaly = self._compute_anomaly(climatology, self._evaluate_series(get_storage, lag=10))
        yield Feature(f"soil_{capacity}mm", "soil water", current_storage, "history")
        yield Feature(f"soil_anomaly_{capacity}mm", "soil water", anomaly, "history")
        yield Feature(f"soil_trend_{capacity}mm", "soil water", anomaly - lagged_anomaly, "history")

    def _compute_implied_class_features(self, values_by_name: dict[str, np.ndarray]) -> Iterator[Feature]:
        composites = {
            "short": (("spi_30d", "spi_60d", "spi_90d", "spei_30d", "spei_90d"), "window"),
            "long": (("spi_90d", "spi_180d", "spi_365d", "spei_180d", "soil_anomaly_500mm"), "history"),
        }
        current = get_current_values(self._panel, self._samples)
        for timescale, (component_names, required_input) in composites.items():
            anomalies = np.array([values_by_name[name] for name in component_names if name in values_by_name])
            valid_count = (~np.isnan(anomalies)).sum(axis=0)
            mean_anomaly = np.nansum(anomalies, axis=0) / np.where(valid_count, valid_count, np.nan)
            implied_level = np.interp(mean_anomaly, list(USDM_LEVEL_BY_ANOMALY), list(USDM_LEVEL_BY_ANOMALY.values()))
            yield Feature(f"implied_gap_{timescale}", "implied class", implied_level - current, required_input)
