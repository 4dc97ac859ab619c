"""The `scenario` model: learn the target's response to known weather, and average it over weather scenarios."""

from math import ceil
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.core.catalog import StrictModel
from bench.features.groups.feature import FORECAST_GROUP
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.models.base import Examples, Model, Setup
from bench.models.neural.outcomes import POSITION_FEATURE_COUNT, OutcomeBins
from bench.models.standardization import fit_standardizer

# With these the network can identify a sample's region and year, and memorises its target.
IDENTIFYING_FEATURES = ("lat", "lon", "elevation", "normal_rain_year")
MAX_SCALER_SAMPLES = 100_000
FEATURE_BATCH_SIZE = 32_768
MAX_EXTRA_MISSING_FRACTION = 0.2  # relative to the sample's most complete scenario


class Scenario(Model):
    """A ResponseNetwork fitted on the weather that followed, and applied to the scenarios of `Inputs.scenarios`."""

    sees = ("history", "neighbours", "dense", "scenarios")
    joint = True
    uses_features = True
    libraries = ("torch", "scikit-learn")

    class Settings(StrictModel):
        hidden: PositiveInt = 160
        width: PositiveInt = 32  # of the recurrent state
        dropout: float = Field(0.3, ge=0, lt=1)
        noise: float = Field(0.3, ge=0)  # the standard deviation that is added to the features in training
        weight_decay: float = Field(0.3, ge=0)
        learning_rate: PositiveFloat = 4e-3
        steps: PositiveInt = 1000
        batch: PositiveInt = 1024  # the maximum batch size
        epochs: PositiveInt = 8  # the maximum number of passes over the data
        margin: float = Field(0.03, ge=0, lt=0.5)  # a forecast change needs a probability above 0.5 + margin
        without: list[str] = Field(default_factory=list)  # feature groups to exclude

    @classmethod
    def serves_both(cls, settings: Any) -> bool:
        return True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        from bench.models.neural.response import fit_response_network

        assert train.weather is not None
        excluded_groups = [*self.settings.without, FORECAST_GROUP]  # forecasts act through the scenarios
        available_names = train.inputs[:1].features(without=excluded_groups).columns
        self.feature_names = [name for name in available_names if name not in IDENTIFYING_FEATURES]
        scaler_inputs = train.inputs[:: ceil(len(train) / MAX_SCALER_SAMPLES)]
        self.scaler = fit_standardizer(scaler_inputs.features(self.feature_names).to_numpy())
        self.bins = OutcomeBins(setup.target_spec)
        self.network = fit_response_network(
            self._build_features(train.inputs),
            _scale_weather(train.weather),
            train.inputs.current,
            train.y,
            bins=self.bins,
            settings=self.settings,
            setup=setup,
            log=self.log,
        )

    def predict(self, inputs: Inputs) -> Forecast:
        return self.predict_with_scenarios(inputs, inputs.scenarios())

    def predict_with_scenarios(self, inputs: Inputs, scenarios: np.ndarray) -> Forecast:
        """Return the forecast averaged over `scenarios`, of shape (sample, scenario, horizon, channel)."""
        missing_fractions = np.isnan(scenarios).mean(axis=(2, 3))
        is_usable = missing_fractions <= missing_fractions.min(axis=1, keepdims=True) + MAX_EXTRA_MISSING_FRACTION
        current = inputs.current
        probabilities = self.network.predict_probabilities(
            self._build_features(inputs), _scale_weather(scenarios), is_usable.astype(np.float32), current
        )
        return Forecast(
            self.bins.compute_medians(probabilities, current, self.settings.margin),
            self.bins.compute_class_probabilities(probabilities, current),
            self.bins.compute_quantiles(probabilities, current),
        )

    def _build_features(self, inputs: Inputs) -> np.ndarray:
        features = np.empty((len(inputs), len(self.feature_names) + POSITION_FEATURE_COUNT), np.float32)
        for start in range(0, len(inputs), FEATURE_BATCH_SIZE):
            rows = slice(start, start + FEATURE_BATCH_SIZE)
            batch = inputs[rows]
            standardized = self.scaler.transform(batch.features(self.feature_names).to_numpy())
            features[rows] = np.hstack([standardized, self.bins.compute_position_features(batch.current)])
        return features


def _scale_weather(weather: np.ndarray) -> np.ndarray:
    """Scale each channel to a standard deviation of about 1. Missing values become 0, which is no anomaly."""
    precipitation, precipitation_anomaly, temperature_anomaly = np.moveaxis(weather, -1, 0)
    channels = [np.sqrt(np.abs(precipitation)) / 4 - 1, np.arcsinh(precipitation_anomaly / 20), temperature_anomaly / 4]
    return np.nan_to_num(np.stack(channels, axis=-1))
