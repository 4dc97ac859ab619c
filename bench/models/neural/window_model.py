"""The `network` family. PyTorch is imported only to fit a model."""

from math import ceil
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.core.catalog import StrictModel
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.models.base import Examples, Model, Setup
from bench.models.tuning_loss import reject_underfitted_model
from bench.postprocessing.decision_rules import MacroF1DecisionRule


class Network(Model):
    """A neural network that forecasts all horizons from the window and the static columns."""

    joint = True
    libraries = ("torch",)

    class Settings(StrictModel):
        encoder: Literal["lstm", "transformer", "cnn"] = "lstm"
        width: int = Field(48, gt=0, multiple_of=4)
        layers: PositiveInt = 1
        dropout: float = Field(0.1, ge=0, lt=1)
        days_per_step: Literal[1, 2, 3, 4, 5, 6, 9, 10] = 6
        forecast: Literal["change", "level"] = "change"
        loss: Literal["mae", "mse"] = "mae"
        learning_rate: PositiveFloat = 3e-3
        weight_decay: float = Field(0.1, ge=0)
        batch: PositiveInt = 256
        epochs: PositiveInt = 5
        patience: PositiveInt = 3  # epochs without improvement before early stopping
        tuning_samples: PositiveInt = 12_000

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        from bench.models.neural.window_estimator import WindowEstimator

        tune = tune[:: ceil(len(tune) / self.settings.tuning_samples)]
        self.estimator = WindowEstimator(self.settings, train.inputs, setup)
        predictions = self.estimator.fit(self, train, tune, setup)
        self.decision_rules: list[MacroF1DecisionRule] = []
        if setup.classify:
            self.decision_rules = [
                MacroF1DecisionRule.fit(predictions[:, horizon_index], tune.inputs.current, observed)
                for horizon_index, observed in enumerate(tune.y.T)
            ]
        reject_underfitted_model(
            self,
            tune,
            setup,
            forecasts_level=self.settings.forecast == "level",
            uses_squared_error=self.settings.loss == "mse",
        )

    def predict(self, inputs: Inputs) -> Forecast:
        predictions = self.estimator.predict(inputs)
        if not self.decision_rules:
            return Forecast(predictions)
        classes = [
            choose_classes(predictions[:, horizon_index], inputs.current)
            for horizon_index, choose_classes in enumerate(self.decision_rules)
        ]
        return Forecast(np.column_stack(classes), predictions)
