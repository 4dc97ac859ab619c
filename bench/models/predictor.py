"""A fitted model with all that it needs to forecast from new data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.core.errors import BenchError
from bench.data.panel import Panel
from bench.features.inputs import Inputs
from bench.features.pipeline import FeaturePipeline
from bench.metrics.forecast import Forecast
from bench.models.base import Model
from bench.models.loading import ImportScope
from bench.models.prediction import predict_in_batches
from bench.postprocessing.bias_correction import BiasCorrector
from bench.postprocessing.decision_rules import MacroF1DecisionRule
from bench.postprocessing.ensemble import WeightedEnsemble
from bench.protocol.samples import Samples, get_current_values


class Predictor(ABC):
    """Feature pipeline, model and post-processing. It holds no data set."""

    model: Any

    @property
    @abstractmethod
    def is_clock_cut(self) -> bool:
        """True if the time budget ended a fit, so that a rerun may differ."""

    @abstractmethod
    def predict(self, panel: Panel, samples: Samples, problem_type: str, *, one_batch: bool = False) -> Forecast:
        """Forecast `samples` of any panel with the fitted variables.

        Args:
            panel: The data, whose regions are matched by identifier.
            samples: Region indexes into `panel`, and issue days.
            problem_type: One of those that the predictor was fitted for.
            one_batch: Whether a user's model gets all samples at once, and not one issue date at a time.
        """


@dataclass(eq=False)
class ModelPredictor(Predictor):
    """The predictor of a single model.

    Attributes:
        fitted_problem_type: What the model itself was fitted for.
        is_trusted: True for built-in code, which forecasts each sample by itself and so may get any batch.
        import_scope: The local modules of a user's model that was given by name.
        working_directory: Holds the files of learners that keep their state on disk.
        decision_rules: By horizon, how classes are chosen from a regression fit's probabilities.
    """

    pipeline: FeaturePipeline
    model: Model
    fitted_problem_type: str
    is_trusted: bool
    import_scope: ImportScope | None
    working_directory: TemporaryDirectory[str]
    decision_rules: dict[int, MacroF1DecisionRule] = field(default_factory=dict)

    @property
    def is_clock_cut(self) -> bool:
        return bool(self.model.clock_cut)

    def predict(self, panel: Panel, samples: Samples, problem_type: str, *, one_batch: bool = False) -> Forecast:
        inputs = self.pipeline.transform(panel, samples)
        return self.postprocess(self.call_model(inputs, one_batch=one_batch), inputs.current, problem_type)

    def call_model(self, inputs: Inputs, *, one_batch: bool = False) -> Forecast:
        """Return the model's validated forecast, before post-processing."""
        with self._activate_imports():
            return predict_in_batches(
                self.model, inputs, self.fitted_problem_type, by_date=not (one_batch or self.is_trusted)
            )

    def postprocess(self, forecast: Forecast, current: np.ndarray, problem_type: str) -> Forecast:
        """Return the model's forecast for `problem_type`. `current` is each sample's last observation."""
        if problem_type == self.fitted_problem_type:
            return forecast
        if not self.decision_rules:
            raise BenchError(f"The predictor was fitted for {self.fitted_problem_type}, not for {problem_type}.")
        classes = [
            choose_classes(require_probabilities(forecast.select_horizon(horizon)), current)
            for horizon, choose_classes in self.decision_rules.items()
        ]
        values = np.column_stack(classes).reshape(forecast.values.shape).astype(np.float32)
        return replace(forecast, values=values)

    def _activate_imports(self) -> AbstractContextManager[None]:
        return self.import_scope.activate() if self.import_scope else nullcontext()


@dataclass(eq=False)
class EnsemblePredictor(Predictor):
    """The predictor of an ensemble or of a bias-corrected model, at one horizon."""

    members: Sequence[Predictor]
    model: WeightedEnsemble | BiasCorrector
    horizon: int

    @property
    def is_clock_cut(self) -> bool:
        return any(member.is_clock_cut for member in self.members)

    def predict(self, panel: Panel, samples: Samples, problem_type: str, *, one_batch: bool = False) -> Forecast:
        forecasts = [member.predict(panel, samples, problem_type, one_batch=one_batch) for member in self.members]
        forecasts = [forecast.select_horizon(self.horizon) for forecast in forecasts]
        return self.model.combine(forecasts, get_current_values(panel, samples))


def require_probabilities(forecast: Forecast) -> np.ndarray:
    """Return the class probabilities of a model whose regression fit serves classification too."""
    if forecast.probabilities is None:
        raise BenchError(
            "serves_both is true, but predict returned no probabilities. Return a bench.Forecast with them."
        )
    return forecast.probabilities
