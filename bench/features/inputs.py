"""The inputs of a model."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bench.core.errors import BenchError, require_choice
from bench.data.panel import Panel
from bench.features.forecast_calibration import CalibratedForecast
from bench.features.groups.feature import (
    FORECAST_GROUP,
    GROUPS,
    PAST_TARGET_GROUPS,
    WEATHER_GROUPS,
    Feature,
    get_required_input,
)
from bench.features.groups.weather_forecast import compute_forecast_features
from bench.features.scenarios import condition_on_forecast
from bench.features.weeks import get_future_weeks
from bench.features.windows import extract_windows, list_channel_names
from bench.protocol.samples import Samples, get_current_values
from bench.protocol.target import TargetSpec
from bench.protocol.task import WINDOW_DAYS

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

    from bench.features.pipeline import FeaturePipeline
    from bench.features.table import FeatureTable

ALL_REGIONS = "all regions"  # the entry of `sees` for a model that gets every region of an issue date
NEIGHBOUR_COUNT = 6
ORACLE = "observed weather"  # the entry of `sees` for a model whose only scenario is the observed future weather


class InputSource:
    """A fitted pipeline applied to samples of a panel.

    Args:
        table: The features of `samples`. If it is None, they are built on first use.
        training_rows: The samples that get a simulated weather forecast where they have no real one.
    """

    def __init__(
        self,
        pipeline: FeaturePipeline,
        panel: Panel,
        samples: Samples,
        table: FeatureTable | None = None,
        training_rows: np.ndarray | None = None,
    ):
        self.pipeline = pipeline
        self.panel = panel
        self.samples = samples
        self._table = table
        self._training_rows = training_rows

    @cached_property
    def weather_forecast(self) -> CalibratedForecast | None:
        """The calibrated weather forecast of all of `samples`, if the pipeline has a calibrator."""
        calibrator = self.pipeline.forecast_calibrator
        if calibrator is None:
            return None
        forecast = calibrator.calibrate(self.panel, self.samples, self.pipeline.horizon_count)
        if (rows := self._training_rows) is not None:
            simulated = calibrator.simulate_missing(forecast.select(rows), self.panel, self.samples[rows])
            forecast.anomaly[rows] = simulated.anomaly
            forecast.correlation[rows] = simulated.correlation
        return forecast

    def get_feature_table(self) -> FeatureTable:
        """Return the features of all of `samples`."""
        from bench.features.table import build_feature_table

        if self._table is None:
            pipeline = self.pipeline
            assert pipeline.climatologies, "A built-in model that reads features must set uses_features."
            self._table = build_feature_table(self.panel, self.samples, pipeline.climatologies, pipeline.state_digest)
        return self._table

    def get_feature_groups(self) -> dict[str, str]:
        """Return the group of each feature in the table, by name. Those of the weather forecast are not in it."""
        table = self.get_feature_table()
        return dict(zip(table.names.tolist(), table.groups.tolist(), strict=True))


class Inputs:
    """The data available on each sample's issue date. Missing values are NaN. `inputs[rows]` selects samples.

    Args:
        source: The pipeline, panel and samples, which several Inputs can share.
        rows: Indexes into `source.samples`.

    Attributes:
        mask: Whether each sample is scored or fitted on. It is all True, unless the model sees "all regions".
    """

    def __init__(self, source: InputSource, rows: np.ndarray):
        self._source = source
        self._rows = rows
        self._samples = source.samples[rows]
        self.mask = np.ones(len(rows), bool)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Inputs:
        return self._replace_rows(self._rows[rows], self.mask[rows])

    def _replace_rows(self, rows: np.ndarray, mask: np.ndarray) -> Inputs:
        inputs = copy(self)
        inputs._rows = rows
        inputs._samples = self._source.samples[rows]
        inputs.mask = mask
        return inputs

    @property
    def target_spec(self) -> TargetSpec:
        """The scale and the classes of the target."""
        return self._source.pipeline.target_spec

    @property
    def horizon_count(self) -> int:
        """The number of weeks that a joint model forecasts."""
        return self._source.pipeline.horizon_count

    @property
    def county(self) -> np.ndarray:
        """The region index, from 0, of shape (sample,)."""
        return self._samples.region_indexes.copy()

    @property
    def issued(self) -> np.ndarray:
        """The issue date in days since 1970-01-01, of shape (sample,)."""
        return self._samples.issue_days.copy()

    @property
    def current(self) -> np.ndarray:
        """The last observation of the target on or before the issue date, of shape (sample,)."""
        return get_current_values(self._source.panel, self._samples)

    @property
    def map_age(self) -> np.ndarray:
        """The days from the date of `current` to the issue date, of shape (sample,)."""
        return np.asarray(self._source.panel.get_observation_age(self._samples.issue_days))

    @property
    def channels(self) -> list[str]:
        """The names along the last axis of `windows()`."""
        return list_channel_names(self._source.panel)

    def windows(self, days: int = WINDOW_DAYS) -> np.ndarray:
        """Return the `days` days up to each issue date, of shape (sample, days, channel).

        The channels are the scaled variables, the past target, and the sine and cosine of the day of the year.
        """
        source = self._source
        if not isinstance(days, int | np.integer) or days < 7:
            raise BenchError(f"windows(days={days!r}): days must be an integer of at least 7.")
        if get_required_input(days) not in source.pipeline.sees:
            raise BenchError(
                f"windows(days={days}) is longer than {WINDOW_DAYS} days. Add 'history' to the model's `sees`."
            )
        scales = source.pipeline.weather_scales
        assert scales is not None, "A built-in model that reads windows must not set uses_features."
        has_past_target = source.pipeline.has_past_target
        return extract_windows(source.panel, self._samples, scales, int(days), has_past_target=has_past_target)

    def scenarios(self) -> np.ndarray:
        """Return scenarios from the training years and forecasts, of shape (sample, scenario, horizon, channel).

        The channels are weekly precipitation in mm, its anomaly in mm, and the temperature anomaly in °C.
        """
        traces = self._sample_traces()
        forecast = None if ORACLE in self._source.pipeline.sees else self._get_calibrated_forecast()
        return traces if forecast is None else condition_on_forecast(traces, forecast, self._get_week_lengths(forecast))

    def _sample_traces(self) -> np.ndarray:
        source = self._source
        generator = source.pipeline.scenario_generator
        if generator is None:
            raise BenchError("inputs.scenarios() needs 'scenarios' in the model's `sees`.")
        if ORACLE in source.pipeline.sees:
            return generator.get_future_weather(source.panel, self._samples)[:, None]
        return generator.sample_traces(source.panel, self._samples)

    def _get_calibrated_forecast(self) -> CalibratedForecast | None:
        forecast = self._source.weather_forecast
        return None if forecast is None else forecast.select(self._rows)

    def _get_week_lengths(self, forecast: CalibratedForecast) -> np.ndarray:
        return get_future_weeks(self._source.panel, self._samples.issue_days, forecast.anomaly.shape[1])[1]

    def weather_forecast(self) -> np.ndarray:
        """Return each week's expected standardised anomalies of precipitation and temperature.

        The shape is (sample, horizon, 2), with NaN where there is no forecast. For training samples that the archive
        does not cover, forecasts are simulated from the weather that followed.
        """
        anomalies = np.full((len(self), self.horizon_count, 2), np.nan, np.float32)
        if (forecast := self._get_calibrated_forecast()) is not None:
            anomalies[:, : forecast.anomaly.shape[1]] = forecast.anomaly
        return anomalies

    def adjacency(self) -> csr_array:
        """Return a symmetric sparse matrix of shape (region, region), with 1 between each region and its six nearest.

        `county` indexes it. A region without coordinates has no neighbours.
        """
        from bench.features.groups.neighbours import build_adjacency

        if ALL_REGIONS not in self._source.pipeline.sees:
            raise BenchError(f"inputs.adjacency() needs '{ALL_REGIONS}' in the model's `sees`.")
        coordinates = self._source.panel.get_coordinates()
        if coordinates is None:
            raise BenchError("inputs.adjacency() needs the regions' coordinates. Add lat and lon to the static table.")
        return build_adjacency(coordinates, NEIGHBOUR_COUNT)

    @property
    def static_names(self) -> list[str]:
        """The names along the last axis of `static()`."""
        return list(self._source.panel.static_names)

    def static(self) -> np.ndarray:
        """Return the scaled static columns of each sample's region, of shape (sample, column)."""
        return self._source.pipeline.scaled_static[self._samples.region_indexes]

    def features(self, names: Sequence[str] | None = None, *, without: Collection[str] = ()) -> "pd.DataFrame":  # noqa: UP037
        """Return the named features, or all that the model may see, less the groups in `without`."""
        import pandas as pd

        table = self._source.get_feature_table()
        pipeline = self._source.pipeline
        forecast_features = self._compute_forecast_features()
        all_names = [*table.names.tolist(), *(feature.name for feature in forecast_features)]
        groups = [*table.groups, *(feature.group for feature in forecast_features)]
        required_inputs = [*table.required_inputs, *(feature.required_input for feature in forecast_features)]
        is_allowed = np.isin(required_inputs, list(pipeline.sees))
        is_withheld = np.isin(groups, () if pipeline.has_past_target else PAST_TARGET_GROUPS)
        if names is None:
            excluded_groups = [require_choice("feature group", group, (*GROUPS, "weather")) for group in without]
            if "weather" in excluded_groups:
                excluded_groups += WEATHER_GROUPS
            columns = np.flatnonzero(is_allowed & ~is_withheld & ~np.isin(groups, excluded_groups))
        else:
            columns = np.array([all_names.index(require_choice("feature", name, all_names)) for name in names], int)
        for column in columns:
            if not is_allowed[column]:
                raise BenchError(
                    f"The feature {all_names[column]} needs '{required_inputs[column]}' in the model's `sees`."
                )
        stored_count = len(table.names)
        values = table.values[np.ix_(columns.clip(max=stored_count - 1), self._rows)]
        for index in np.flatnonzero(columns >= stored_count):  # these depend on the calibrator, and are not cached
            values[index] = forecast_features[columns[index] - stored_count].values
        values[is_withheld[columns]] = 0  # these were requested by name, so zeros let the model run unmodified
        return pd.DataFrame(values.T, columns=[all_names[column] for column in columns], copy=False)

    def list_feature_groups(self) -> list[str]:
        """Return the groups that the data has features for."""
        groups = list(dict.fromkeys(self._source.get_feature_groups().values()))
        return [*groups, FORECAST_GROUP] if self._source.pipeline.forecast_calibrator else groups

    def _compute_forecast_features(self) -> list[Feature]:
        forecast = self._get_calibrated_forecast()
        return [] if forecast is None else list(compute_forecast_features(forecast, self._get_week_lengths(forecast)))


def expand_to_model_view(inputs: Inputs) -> tuple[Inputs, np.ndarray | slice]:
    """Return what a model gets for `inputs`, and their rows in it.

    A model that sees all regions gets every region of their issue dates, and any other gets them as they are.
    """
    pipeline = inputs._source.pipeline
    if ALL_REGIONS not in pipeline.sees:
        return inputs, slice(None)
    region_count = len(pipeline.region_ids)
    rows = (np.unique(inputs._rows // region_count)[:, None] * region_count + np.arange(region_count)).ravel()
    return inputs._replace_rows(rows, np.isin(rows, inputs._rows)), np.searchsorted(rows, inputs._rows)


def get_future_weather(inputs: Inputs) -> np.ndarray | None:
    """Return the weather that followed, of shape (sample, horizon, channel), if the model sees "scenarios".

    It is not a method of Inputs because, like the targets, it is unknown on the issue date.
    """
    generator = inputs._source.pipeline.scenario_generator
    return generator.get_future_weather(inputs._source.panel, inputs._samples) if generator else None
