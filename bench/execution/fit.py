"""The one way to fit a model, for runs, backtests, ensembles, checks, outlooks and notebooks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from bench.core.errors import require_choice
from bench.execution.planning.specs import ModelSpec
from bench.features.inputs import ALL_REGIONS, ORACLE, Inputs, expand_to_model_view, get_future_weather
from bench.features.pipeline import fit_pipeline
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.reference import fit_transition_table
from bench.models.base import Examples, Setup
from bench.models.predictor import EnsemblePredictor, ModelPredictor, Predictor, require_probabilities
from bench.plugins.loader import ModelLoader
from bench.postprocessing.bias_correction import BiasCorrector
from bench.postprocessing.decision_rules import MacroF1DecisionRule
from bench.postprocessing.ensemble import WeightedEnsemble
from bench.protocol.folds import MAX_TUNING_SAMPLES, Fold, subsample, subsample_dates
from bench.protocol.samples import Samples, get_observed_series, get_observed_values
from bench.protocol.target import TargetSpec
from bench.storage.forecast_table import add_forecast, make_sample_rows, to_forecast, to_observations
from bench.storage.metric_sums import read_transition_table
from bench.storage.result import Result
from bench.storage.schema import FitMetadata

if TYPE_CHECKING:
    import pandas as pd

MAX_WHOLE_DATE_ROWS = 1_000_000  # to fit on and to tune on, for a model that sees all regions and sets no limit


@dataclass(frozen=True)
class FitOptions:
    """What to fit for, and with which resources.

    Attributes:
        problem_types: One, or both for a model whose regression fit serves classification too.
        horizon: In weeks. A joint model fits all of the task's horizons.
        directory: The parent of the fit's working directory. None means the system's temporary directory.
        fits_all_inputs: Whether to fit the parts of the feature pipeline that a built-in model does not use.
    """

    problem_types: tuple[str, ...]
    horizon: int
    seed: int = 0
    threads: int = 1
    directory: Path | None = None
    fits_all_inputs: bool = False


class FoldFit(ABC):
    """A fit with its forecasts of a fold's partitions: "train", "tuning", "validation" and "test"."""

    metadata: FitMetadata
    target_spec: TargetSpec
    tuning_partition: str
    scored_partitions: Sequence[str]

    @property
    @abstractmethod
    def predictor(self) -> Predictor: ...

    @abstractmethod
    def get_inputs(self, partition: str) -> Inputs:
        """Return what the model sees of a partition."""

    @abstractmethod
    def get_sample_rows(self, partition: str, horizon: int) -> pl.DataFrame:
        """Return a row per sample of a partition, with its observation at `horizon`."""

    @abstractmethod
    def get_forecast(self, partition: str, problem_type: str) -> Forecast:
        """Return a partition's forecast. That of a joint model has all horizons."""

    @abstractmethod
    def predict_modified(self, partition: str, problem_type: str, modify: Callable[[Inputs], Inputs]) -> Forecast:
        """Return the forecast of `modify(inputs)`, for the inputs of a partition."""

    @abstractmethod
    def get_transition_table(self, horizon: int) -> np.ndarray | None:
        """Return the reference probabilities of the fold's fitting samples."""


def fit_reference(fold: Fold, horizon: int) -> np.ndarray:
    """Return the transition table of a fold's fitting samples, of shape (month, current class, class)."""
    samples = fold.fit_samples
    current = get_observed_values(fold.panel, samples, 0)
    observed = get_observed_values(fold.panel, samples, horizon)
    return fit_transition_table(samples.issue_days, current, observed, fold.task.target.class_count)


def fit_predictor(spec: ModelSpec, fold: Fold, options: FitOptions) -> Predictor:
    """Fit a model or an ensemble on `fold`, and return what forecasts from new data."""
    return fit_on_fold(spec, fold, options).predictor


def fit_on_fold(spec: ModelSpec, fold: Fold, options: FitOptions, loader: ModelLoader | None = None) -> FoldFit:
    """Fit a model or an ensemble, and keep the fold's inputs so that its partitions can be forecast cheaply."""
    if spec.members:
        members = [fit_on_fold(member, fold, options) for member in spec.members]
        return EnsembleFit(members, spec.preset.correction, options)
    loader = loader or ModelLoader(spec.preset, spec.model_object)
    sees = _list_visible_inputs(spec, fold)
    samples = _select_samples(spec, fold, options.seed, dense="dense" in sees)
    model_class = loader.model_class
    # Only a built-in model is known to use either windows or features, and not both.
    fits_all_inputs = options.fits_all_inputs or loader.uses_user_code
    pipeline, input_sets = fit_pipeline(
        fold,
        list(samples.values()),
        sees,
        windows=fits_all_inputs or not (model_class.uses_features or model_class.is_lightweight),
        features=fits_all_inputs or model_class.uses_features,
        precompute_features=model_class.uses_features,
        training_set_index=list(samples).index("train"),
    )
    if pipeline.forecast_calibrator and ORACLE not in sees and (loader.uses_user_code or model_class.uses_features):
        sees.append("weather forecasts")
    inputs = dict(zip(samples, input_sets, strict=True))
    horizons = spec.get_fit_horizons(options.horizon, fold.task)
    working_directory = TemporaryDirectory(dir=options.directory, ignore_cleanup_errors=True)
    setup = Setup(
        target="regression" if spec.serves_both else options.problem_types[0],
        horizon=horizons[-1],
        budget=(spec.preset.budget or 0) * len(horizons),
        seed=options.seed,
        threads=options.threads,
        folder=Path(working_directory.name),
        target_spec=fold.task.target,
    )
    with loader.activate():
        model = model_class(model_class.Settings.model_validate(spec.preset.settings))
        train = _make_examples(fold, samples["train"], inputs["train"], setup, joint=model.joint)
        tune = _make_examples(fold, samples["tune"], inputs["tune"], setup, joint=model.joint)
        model.fit(train, tune, setup)
    metadata = FitMetadata(
        seconds=(monotonic() - setup.started) / len(horizons),
        clock_cut=bool(model.clock_cut),
        threads=options.threads,
        samples=len(train),
        task_samples=len(fold.fit_samples),
        tuning_samples=len(tune),
        saw=[name for name in sees if name != "dense" or len(train) > len(fold.fit_samples)],
    )
    is_trusted = not loader.uses_user_code
    predictor = ModelPredictor(pipeline, model, setup.target, is_trusted, loader.import_scope, working_directory)
    fit = ModelFit(predictor, fold, samples, inputs, metadata)
    if set(options.problem_types) != {setup.target}:
        predictor.decision_rules = {horizon: _fit_decision_rule(fit, horizon) for horizon in horizons}
    return fit


def _list_visible_inputs(spec: ModelSpec, fold: Fold) -> list[str]:
    sees = list[str](spec.preset.sees or ())
    if "scenarios" in sees and spec.preset.weather == "observed":
        sees.append(ORACLE)
    return sees


def _select_samples(spec: ModelSpec, fold: Fold, seed: int, *, dense: bool) -> dict[str, Samples]:
    """Return the samples that the model gets as "train" and "tune", and those of the scored partitions."""
    max_samples = spec.preset.max_samples
    if ALL_REGIONS in (spec.preset.sees or ()):
        date_count = max((max_samples or MAX_WHOLE_DATE_ROWS) // len(fold.panel.region_ids), 1)
        rng = np.random.default_rng(seed)
        train, tune = (subsample_dates(samples, date_count, rng) for samples in (fold.fit_samples, fold.tuning_samples))
        return {"train": train, "tune": tune, **fold.scored_samples}
    train = fold.select_fit_samples(seed, max_samples, dense=dense)
    tune = subsample(fold.tuning_samples, max_samples and MAX_TUNING_SAMPLES, np.random.default_rng(seed))
    return {"train": train, "tune": tune, **fold.scored_samples}


def _make_examples(fold: Fold, samples: Samples, inputs: Inputs, setup: Setup, *, joint: bool) -> Examples:
    y = (
        get_observed_series(fold.panel, samples, setup.horizon)
        if joint
        else get_observed_values(fold.panel, samples, setup.horizon)
    )
    model_inputs, rows = expand_to_model_view(inputs)
    model_y = np.full((len(model_inputs), *y.shape[1:]), np.nan, y.dtype)
    model_y[rows] = np.round(y) if setup.classify else y
    return Examples(model_inputs, model_y, get_future_weather(model_inputs))


def _fit_decision_rule(fit: FoldFit, horizon: int) -> MacroF1DecisionRule:
    forecast = fit.get_forecast(fit.tuning_partition, "regression").select_horizon(horizon)
    observations = to_observations(fit.get_sample_rows(fit.tuning_partition, horizon), fit.target_spec)
    return MacroF1DecisionRule.fit(require_probabilities(forecast), observations.current, observations.observed)


class ModelFit(FoldFit):
    """A single model's fit. Each partition is forecast once."""

    def __init__(
        self,
        predictor: ModelPredictor,
        fold: Fold,
        samples: dict[str, Samples],
        inputs: dict[str, Inputs],
        metadata: FitMetadata,
    ):
        self.metadata = metadata
        self.target_spec = fold.task.target
        self.tuning_partition = fold.tuning_partition
        self.scored_partitions = list(fold.scored_samples)
        self._predictor = predictor
        self._fold = fold
        # Where the fold scores no "tuning" partition, that name stands for the samples that the model was tuned on.
        self._samples = {"tuning": samples["tune"]} | samples
        self._inputs = {"tuning": inputs["tune"]} | inputs
        self._forecasts: dict[str, Forecast] = {}

    @property
    def predictor(self) -> ModelPredictor:
        return self._predictor

    def get_inputs(self, partition: str) -> Inputs:
        return self._inputs[require_choice("part", partition, set(self._inputs) - {"tune"})]

    def get_sample_rows(self, partition: str, horizon: int) -> pl.DataFrame:
        return make_sample_rows(self._fold.panel, self._samples[partition], partition, horizon)

    def get_forecast(self, partition: str, problem_type: str) -> Forecast:
        inputs = self.get_inputs(partition)
        if partition not in self._forecasts:
            self._forecasts[partition] = self._predictor.call_model(inputs)
        return self._predictor.postprocess(self._forecasts[partition], inputs.current, problem_type)

    def predict_modified(self, partition: str, problem_type: str, modify: Callable[[Inputs], Inputs]) -> Forecast:
        inputs = modify(self.get_inputs(partition))
        return self._predictor.postprocess(self._predictor.call_model(inputs), inputs.current, problem_type)

    def get_transition_table(self, horizon: int) -> np.ndarray:
        return fit_reference(self._fold, horizon)


class StoredFit(FoldFit):
    """A finished result in place of a fit, so that an ensemble's run refits none of its members."""

    def __init__(self, result: Result):
        self.metadata = result.fit
        self.target_spec = result.target_spec
        self.tuning_partition = result.tuned_on
        self.scored_partitions = list(result.rows)
        self._result = result

    @property
    def predictor(self) -> Predictor:
        raise TypeError(f"The result in {self._result.directory} stores forecasts, not a predictor.")

    def get_inputs(self, partition: str) -> Inputs:
        raise TypeError(f"The result in {self._result.directory} stores forecasts, not inputs.")

    def get_sample_rows(self, partition: str, horizon: int) -> pl.DataFrame:
        return self._result.read_forecasts(partition)

    def get_forecast(self, partition: str, problem_type: str) -> Forecast:
        return to_forecast(self._result.read_forecasts(partition), self.target_spec)

    def predict_modified(self, partition: str, problem_type: str, modify: Callable[[Inputs], Inputs]) -> Forecast:
        raise TypeError(f"The result in {self._result.directory} stores forecasts, not a predictor.")

    def get_transition_table(self, horizon: int) -> np.ndarray | None:
        return read_transition_table(self._result)


class EnsembleFit(FoldFit):
    """Ensemble weights, or a bias `correction` of one member, fitted on the members' tuning forecasts."""

    def __init__(self, members: Sequence[FoldFit], correction: str, options: FitOptions):
        self.members = members
        self.target_spec = members[0].target_spec
        self.tuning_partition = members[0].tuning_partition
        self.scored_partitions = members[0].scored_partitions
        self.metadata = FitMetadata(
            seconds=sum(member.metadata.seconds or 0 for member in members),
            clock_cut=any(member.metadata.clock_cut for member in members),
            saw=sorted({name for member in members for name in member.metadata.saw}),
        )
        self._horizon = options.horizon
        (problem_type,) = options.problem_types
        forecasts = self._get_member_forecasts(self.tuning_partition, problem_type)
        observations = self._get_observations(self.tuning_partition)
        self.combiner: WeightedEnsemble | BiasCorrector
        if correction == "none":
            self.combiner = WeightedEnsemble(forecasts, observations, problem_type)
        else:
            self.combiner = BiasCorrector(forecasts[0], observations, correction)

    @property
    def predictor(self) -> EnsemblePredictor:
        return EnsemblePredictor([member.predictor for member in self.members], self.combiner, self._horizon)

    def get_inputs(self, partition: str) -> Inputs:
        return self.members[0].get_inputs(require_choice("part", partition, self.scored_partitions))

    def get_sample_rows(self, partition: str, horizon: int) -> pl.DataFrame:
        return self.members[0].get_sample_rows(partition, horizon)

    def get_forecast(self, partition: str, problem_type: str) -> Forecast:
        forecasts = self._get_member_forecasts(require_choice("part", partition, self.scored_partitions), problem_type)
        return self.combiner.combine(forecasts, self._get_observations(partition).current)

    def predict_modified(self, partition: str, problem_type: str, modify: Callable[[Inputs], Inputs]) -> Forecast:
        forecasts = [member.predict_modified(partition, problem_type, modify) for member in self.members]
        forecasts = [forecast.select_horizon(self._horizon) for forecast in forecasts]
        return self.combiner.combine(forecasts, modify(self.get_inputs(partition)).current)

    def get_transition_table(self, horizon: int) -> np.ndarray | None:
        return self.members[0].get_transition_table(horizon)

    def _get_member_forecasts(self, partition: str, problem_type: str) -> list[Forecast]:
        return [member.get_forecast(partition, problem_type).select_horizon(self._horizon) for member in self.members]

    def _get_observations(self, partition: str) -> Observations:
        return to_observations(self.get_sample_rows(partition, self._horizon), self.target_spec)


class FittedModel:
    """What `bench.fit` returns. A part is "train", "tuning", "validation" or "test"."""

    def __init__(self, fit: FoldFit, fold: Fold, options: FitOptions):
        self.predictor = fit.predictor
        self.fold_fit = fit
        self.fold = fold
        self._options = options

    @property
    def model(self) -> Any:
        """The model's own object."""
        return self.predictor.model

    def inputs(self, part: str) -> Inputs:
        """Return what the model sees of a part's samples."""
        return self.fold_fit.get_inputs(part)

    def predict(self, part: str = "test") -> "pd.DataFrame":  # noqa: UP037
        """Return a row per sample of a part, with the columns of a result's forecasts."""
        horizon = self._options.horizon
        forecast = self.fold_fit.get_forecast(part, self._options.problem_types[0]).select_horizon(horizon)
        return add_forecast(
            self.fold_fit.get_sample_rows(part, horizon), forecast, self.fold_fit.target_spec
        ).to_pandas()
