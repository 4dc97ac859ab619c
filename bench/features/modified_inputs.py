"""Inputs with one part replaced, to measure how much a model depends on that part."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bench.features.forecast_calibration import CalibratedForecast
from bench.features.groups.feature import FORECAST_GROUP
from bench.features.inputs import Inputs, expand_to_model_view
from bench.protocol.target import to_class
from bench.protocol.task import WINDOW_DAYS

if TYPE_CHECKING:
    import pandas as pd

STATIC_GROUP = "static columns"
SCENARIO_GROUP = "scenarios"


class PermutedInputs(Inputs):
    """`inputs` with the values of `group` shuffled between samples. `current` is never shuffled.

    A group is a feature group, "window: CHANNEL", STATIC_GROUP or SCENARIO_GROUP. None shuffles nothing.
    `read_groups` is an ordered set, which receives each group that a model reads.
    """

    def __init__(self, inputs: Inputs, group: str | None, seed: int, read_groups: dict[str, None]):
        super().__init__(inputs._source, inputs._rows)
        self._group = group
        self._read_groups = read_groups
        visible_rows = expand_to_model_view(inputs)[0]._rows
        self._donor_rows = np.arange(len(self._source.samples))
        self._donor_rows[visible_rows] = np.random.default_rng(seed).permutation(visible_rows)

    def _get_donors(self) -> Inputs:
        return Inputs(self._source, self._donor_rows[self._rows])

    def _record_read(self, group: str) -> bool:
        """Return True if `group` is the shuffled one."""
        self._read_groups[group] = None
        return group == self._group

    def features(self, names: Sequence[str] | None = None, *, without: Collection[str] = ()) -> "pd.DataFrame":  # noqa: UP037
        table = super().features(names, without=without)
        groups = self._source.get_feature_groups()
        if shuffled := [name for name in table.columns if name in groups and self._record_read(groups[name])]:
            table[shuffled] = self._get_donors().features(shuffled)
        return table

    def windows(self, days: int = WINDOW_DAYS) -> np.ndarray:
        windows = super().windows(days)
        for index, channel in enumerate(self.channels):
            if self._record_read(f"window: {channel}"):
                windows[:, :, index] = self._get_donors().windows(days)[:, :, index]
        return windows

    def static(self) -> np.ndarray:
        return self._get_donors().static() if self._record_read(STATIC_GROUP) else super().static()

    def _sample_traces(self) -> np.ndarray:
        return self._get_donors()._sample_traces() if self._record_read(SCENARIO_GROUP) else super()._sample_traces()

    def _get_calibrated_forecast(self) -> CalibratedForecast | None:
        forecast = super()._get_calibrated_forecast()
        if forecast is None or not self._record_read(FORECAST_GROUP):
            return forecast
        donated = self._get_donors()._get_calibrated_forecast()
        assert donated is not None
        return forecast._replace(anomaly=donated.anomaly, correlation=donated.correlation)


class TypicalInputs(Inputs):
    """`inputs` with typical values in some feature `groups`. The typical weather forecast is that of normal weather.

    Args:
        medians: Each feature's median, with a row per current class, from `compute_class_medians`.
    """

    def __init__(self, inputs: Inputs, groups: Collection[str], medians: "pd.DataFrame"):  # noqa: UP037
        super().__init__(inputs._source, inputs._rows)
        self._groups = groups
        self._medians = medians

    def features(self, names: Sequence[str] | None = None, *, without: Collection[str] = ()) -> "pd.DataFrame":  # noqa: UP037
        table = super().features(names, without=without)
        groups = self._source.get_feature_groups()
        replaced = [name for name in table.columns if groups.get(name) in self._groups]
        table[replaced] = self._medians[replaced].to_numpy()[to_class(self.current)]
        return table

    def _get_calibrated_forecast(self) -> CalibratedForecast | None:
        forecast = super()._get_calibrated_forecast()
        if forecast is None or FORECAST_GROUP not in self._groups:
            return forecast
        return forecast._replace(anomaly=0 * forecast.anomaly)


def compute_class_medians(inputs: Inputs) -> "pd.DataFrame":  # noqa: UP037
    """Return each feature's median by current class. A class without samples takes the nearest that has some."""
    medians = inputs.features().groupby(to_class(inputs.current)).median()
    return medians.reindex(range(inputs.target_spec.class_count), method="nearest")
