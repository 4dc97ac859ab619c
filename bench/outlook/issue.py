"""Issuing an outlook: a calibrated forecast at each of a task's horizons, with its measured skill."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.data.dates import to_date, to_day
from bench.data.regions import get_state
from bench.evaluation.diagnostics import sum_absolute_errors
from bench.evaluation.probability_diagnostics import tabulate_reliability
from bench.execution.fit import FitOptions, fit_on_fold
from bench.execution.planning.specs import ModelSpec
from bench.execution.process import Failure
from bench.execution.supervise import run_with_limits
from bench.metrics.bootstrap import Bootstrap, LossEstimate
from bench.metrics.deterministic import compute_skill, forecast_persistence
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.probabilistic import get_worsening_probability
from bench.metrics.registry import get_metric
from bench.models.neural.scenario import Scenario
from bench.models.predictor import ModelPredictor
from bench.outlook.as_of import find_issue_day, make_outlook_fold
from bench.outlook.drivers import EXPLAINED_MODELS, compute_driver_effects, describe_drivers
from bench.outlook.staleness import describe_stale_inputs, fill_last_observations, warn_of_outdated_data
from bench.postprocessing.calibration import ProbabilityCalibrator
from bench.protocol.dataset import Dataset
from bench.protocol.folds import Fold
from bench.protocol.samples import Samples, get_current_values, get_observed_values
from bench.protocol.target import to_class
from bench.protocol.task import Task
from bench.storage.forecast_table import WEATHER_FORECAST_COLUMN

PRECIPITATION_TERCILES = ("dry", "normal", "wet")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outlook:
    """The forecasts of one issue date. Skill and reliability are measured on the fold's test period.

    Attributes:
        fold: Of the data as it was on the issue date.
        provenance: "simulated", "custom", both or empty.
        forecasts: A row per horizon and region, with the columns of outlook.csv except the regions' names.
        skill: mae, skill, skill_low and skill_high, for each horizon and then for their mean.
        areas: For each of the panel's regions, its state, or its own identifier outside the US.
        area_skill: For each horizon, the MAE skill by area.
        reliability: Of the probability of worsening: horizon, forecast_probability, observed_frequency, sample_count.
        has_model_probabilities: True if the model itself returns class probabilities.
        is_clock_cut: True if the time budget ended a fit.
    """

    fold: Fold
    provenance: str
    model_name: str
    issue_date: date
    forecasts: pl.DataFrame
    skill: list[dict[str, float]]
    areas: list[str]
    area_skill: list[dict[str, float]]
    reliability: pl.DataFrame
    has_model_probabilities: bool
    is_clock_cut: bool

    def compute_max_calibration_error(self, min_sample_count: int) -> float | None:
        """Return the largest absolute error of a reliability bin with at least `min_sample_count` samples, if any."""
        bins = self.reliability.filter(pl.col("sample_count") >= min_sample_count)
        errors = (bins["forecast_probability"] - bins["observed_frequency"]).abs()
        return max(errors.to_list(), default=None)


@dataclass(frozen=True)
class _FitOutput:
    forecasts: dict[str, Forecast]  # "validation", "test", "outlook", and any of PRECIPITATION_TERCILES
    is_clock_cut: bool
    uses_weather_forecasts: bool
    driver_effects: dict[str, np.ndarray]  # empty unless the model is one of EXPLAINED_MODELS


def make_outlook(dataset: Dataset, spec: ModelSpec, as_of: date | None, seed: int) -> Outlook:
    """Fit the model `spec` on the data that was published by `as_of`, or on all data, and forecast every region."""
    if spec.preset.weather == "observed":
        raise BenchError("An outlook cannot use weather=observed, because future weather is unknown. Omit the setting.")
    issue_day = find_issue_day(dataset, as_of)
    fold = make_outlook_fold(dataset, issue_day)
    panel = fold.panel
    warn_of_outdated_data(panel, to_day(as_of) if as_of else dataset.panel.last_day)
    problem_type = "regression" if spec.supports("regression") else "classification"
    outputs = dict(_fit_horizons(dataset, fold, issue_day, spec, problem_type, seed))
    horizons = [_CalibratedHorizon(fold, problem_type, horizon, output) for horizon, output in outputs.items()]
    samples = fold.scored_samples["outlook"]
    current = get_current_values(fill_last_observations(panel), samples)
    stale_notes = describe_stale_inputs(fold)
    provenance = replace(fold.dataset, states=()).provenance
    shared_columns: dict[str, pl.Series | pl.Expr] = {
        "stale": pl.Series([stale_notes[index] for index in samples.region_indexes], dtype=pl.String),
        "data": pl.lit(provenance or "real"),
    }
    if panel.forecasts:
        has_forecast = panel.forecasts.find_runs(samples.region_indexes, samples.issue_days) >= 0
        is_used = all(output.uses_weather_forecasts for output in outputs.values())
        shared_columns[WEATHER_FORECAST_COLUMN] = pl.Series(has_forecast & is_used)
    areas = [str(get_state(region_id)) for region_id in panel.region_ids] if panel.has_us_counties else panel.region_ids
    return Outlook(
        fold=fold,
        provenance=provenance,
        model_name=spec.preset.name,
        issue_date=to_date(issue_day),
        forecasts=pl.concat(horizon.build_rows(current).with_columns(**shared_columns) for horizon in horizons),
        skill=_estimate_skill(fold.scored_samples["test"], horizons),
        areas=areas,
        area_skill=[horizon.compute_area_skill(areas) for horizon in horizons],
        reliability=pl.concat(horizon.compute_reliability() for horizon in horizons),
        has_model_probabilities=horizons[0].forecasts["outlook"].probabilities is not None,
        is_clock_cut=any(output.is_clock_cut for output in outputs.values()),
    )


def _fit_horizons(
    dataset: Dataset, fold: Fold, issue_day: int, spec: ModelSpec, problem_type: str, seed: int
) -> Iterator[tuple[int, _FitOutput]]:
    """Yield each of the task's horizons with the output of its fit. A joint model is fitted once for all."""
    fit = partial(_fit_and_predict, dataset.task, dataset.location, dataset.states, issue_day, spec, problem_type, seed)
    sample_count = sum(map(len, fold.scored_samples.values()))
    output = None
    for horizon in sorted(dataset.task.horizons):
        if output is None or not spec.joint:
            logger.info("Fitting %s for %s", spec.preset.name, "all horizons" if spec.joint else f"horizon {horizon}")
            outcome = run_with_limits(partial(fit, horizon), spec, fold.task, len(fold.panel.region_ids), sample_count)
            if isinstance(outcome, Failure):
                raise BenchError(f"{spec.preset.name} failed: {outcome.message} (`bench run` keeps a full log.)")
            output = outcome
        yield horizon, output


def _fit_and_predict(
    task: Task,
    location: str,
    states: tuple[str, ...],
    issue_day: int,
    spec: ModelSpec,
    problem_type: str,
    seed: int,
    horizon: int,
    directory: Path,
    threads: int,
) -> _FitOutput:
    """Runs in a child process."""
    fold = make_outlook_fold(Dataset.load(task, location, states), issue_day)
    fit = fit_on_fold(spec, fold, FitOptions((problem_type,), horizon, seed, threads, directory))
    predictor = fit.predictor
    filled_panel = fill_last_observations(fold.panel)
    is_complete = filled_panel is fold.panel
    samples = fold.scored_samples["outlook"]
    forecasts = {partition: fit.get_forecast(partition, problem_type) for partition in ("validation", "test")}
    if is_complete:
        forecasts["outlook"] = fit.get_forecast("outlook", problem_type)
    else:
        forecasts["outlook"] = predictor.predict(filled_panel, samples, problem_type)
    driver_effects = {}
    is_explained = spec.preset.model in EXPLAINED_MODELS and forecasts["outlook"].probabilities is not None
    if isinstance(predictor, ModelPredictor) and is_explained:
        inputs = fit.get_inputs("outlook") if is_complete else predictor.pipeline.transform(filled_panel, samples)
        driver_effects = compute_driver_effects(predictor, inputs, fit.get_inputs("validation"))
        if isinstance(predictor.model, Scenario):
            for tercile, scenarios in _split_by_precipitation(inputs.scenarios()).items():
                forecasts[tercile] = predictor.model.predict_with_scenarios(inputs, scenarios)
    return _FitOutput(forecasts, predictor.is_clock_cut, "weather forecasts" in fit.metadata.saw, driver_effects)


def _split_by_precipitation(scenarios: np.ndarray) -> dict[str, np.ndarray]:
    """Return for each tercile of total precipitation a copy of `scenarios` in which the other terciles are NaN.

    `scenarios` has shape (sample, scenario, week, channel). The result is empty if there are too few scenarios.
    """
    tercile_count = len(PRECIPITATION_TERCILES)
    precipitation = scenarios[:, :, :, 0].sum(axis=2)
    valid_counts = (~np.isnan(precipitation)).sum(axis=1, keepdims=True)
    if np.median(valid_counts) < tercile_count:
        return {}
    ranks = precipitation.argsort(axis=1).argsort(axis=1)
    tercile_indexes = ranks * tercile_count // np.maximum(valid_counts, 1)
    return {
        name: np.where((tercile_indexes == index)[:, :, None, None], scenarios, np.nan)
        for index, name in enumerate(PRECIPITATION_TERCILES)
    }


class _CalibratedHorizon:
    """One horizon's forecasts, clipped to the target's range, with a calibrator fitted on the tuning samples."""

    def __init__(self, fold: Fold, problem_type: str, horizon: int, output: _FitOutput):
        self._fold = fold
        self._horizon = horizon
        self._target_spec = fold.task.target
        self.forecasts = {name: self._select_and_clip(forecast) for name, forecast in output.forecasts.items()}
        self._driver_effects = {
            driver: Forecast(effects).select_horizon(horizon).values
            for driver, effects in output.driver_effects.items()
        }
        self.test_observations = self._get_observations(fold.scored_samples["test"])
        self.persistence = Forecast(forecast_persistence(self.test_observations.current, problem_type))
        self._calibrator = self._fit_calibrator()

    def _select_and_clip(self, forecast: Forecast) -> Forecast:
        selected = forecast.select_horizon(self._horizon)
        return replace(selected, values=self._target_spec.clip(selected.values))

    def _get_observations(self, samples: Samples) -> Observations:
        panel = self._fold.panel
        observed = get_observed_values(panel, samples, self._horizon)
        return Observations(get_current_values(panel, samples), observed, self._target_spec)

    def _fit_calibrator(self) -> ProbabilityCalibrator:
        history = self._get_observations(Samples.concatenate([self._fold.fit_samples, self._fold.tuning_samples]))
        calibrator = ProbabilityCalibrator(history.current, history.observed, self._target_spec.class_count)
        tuning = self._get_observations(self._fold.tuning_samples)
        forecast = self.forecasts["validation"]
        calibrator.fit_weight(tuning.current, forecast.values, forecast.probabilities, tuning.observed)
        return calibrator

    def _calibrate(self, partition: str, current: np.ndarray) -> np.ndarray:
        forecast = self.forecasts[partition]
        return self._calibrator(current, forecast.values, forecast.probabilities)

    def build_rows(self, current: np.ndarray) -> pl.DataFrame:
        """Return a row of outlook.csv per region. `current` is each region's last observation."""
        panel = self._fold.panel
        samples = self._fold.scored_samples["outlook"]
        issue_day = int(samples.issue_days[0])
        values = self.forecasts["outlook"].values
        probabilities = self._calibrate("outlook", current)
        # pandas would read the label "None" as a missing value.
        categories = ["no drought" if label == "None" else label for label in self._target_spec.labels]
        columns = {
            "fips": np.array(panel.region_ids)[samples.region_indexes],
            "issued": to_date(issue_day),
            "horizon": self._horizon,
            "valid": to_date(issue_day - panel.get_observation_age(issue_day) + 7 * self._horizon),
            "current": current,
            "score": values.astype(np.float32),
            "class": to_class(values),
            "category": np.array(categories)[to_class(values)],
            **dict(zip(self._target_spec.probability_columns, probabilities.astype(np.float32).T, strict=True)),
            "chance_worse": get_worsening_probability(probabilities, current).astype(np.float32),
        }
        for tercile in PRECIPITATION_TERCILES:
            if tercile in self.forecasts:
                columns[f"score_if_{tercile}"] = self.forecasts[tercile].values.astype(np.float32)
        if self._driver_effects:
            columns["drivers"] = describe_drivers(self._driver_effects)
        return pl.DataFrame(columns)

    def compute_area_skill(self, areas: list[str]) -> dict[str, float]:
        """Return the test period's MAE skill by area. `areas` names the area of each of the panel's regions."""
        names, area_indexes = np.unique(areas, return_inverse=True)
        groups = area_indexes[self._fold.scored_samples["test"].region_indexes]
        observed = self.test_observations.observed
        errors = sum_absolute_errors(self.forecasts["test"].values, observed, groups, len(names))
        reference_errors = sum_absolute_errors(self.persistence.values, observed, groups, len(names))
        return dict(zip(names.tolist(), compute_skill(errors, reference_errors).tolist(), strict=True))

    def compute_reliability(self) -> pl.DataFrame:
        """Return the test period's reliability bins for the probability of worsening."""
        current = self.test_observations.current
        probabilities = get_worsening_probability(self._calibrate("test", current), current)
        bins = tabulate_reliability(probabilities, self.test_observations.observed_class > to_class(current))
        return bins.select(pl.lit(self._horizon).alias("horizon"), pl.all())


def _estimate_skill(test_samples: Samples, horizons: Sequence[_CalibratedHorizon]) -> list[dict[str, float]]:
    metric = get_metric("mae")
    week_indexes = (test_samples.issue_days - test_samples.issue_days.min()) // 7
    bootstrap = Bootstrap(int(week_indexes.max()) + 1)

    def estimate_loss(forecast: Forecast, observations: Observations) -> LossEstimate:
        sums = metric.compute_statistics(forecast, observations).sum_by_group(week_indexes, bootstrap.week_count)
        return bootstrap.estimate_loss(metric, {0: sums})

    losses = [estimate_loss(horizon.forecasts["test"], horizon.test_observations) for horizon in horizons]
    references = [estimate_loss(horizon.persistence, horizon.test_observations) for horizon in horizons]
    pairs = [*zip(losses, references, strict=True), (LossEstimate.average(losses), LossEstimate.average(references))]
    return [{"mae": loss.value, **bootstrap.compare(loss, reference).skill} for loss, reference in pairs]
