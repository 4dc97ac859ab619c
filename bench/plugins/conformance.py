"""The conformance suite: the requirements on every model, checked on a small simulation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError, describe_error
from bench.core.files import (
    PACKAGE_DIRECTORY,
    compute_source_digest,
    get_cache_directory,
    get_or_build_cache_entry,
    lock_cache,
)
from bench.data.loading import load_panel
from bench.data.panel import Panel
from bench.data.sources.simulate import write_simulation
from bench.metrics.forecast import Forecast
from bench.models.predictor import Predictor
from bench.protocol.dataset import Dataset
from bench.protocol.samples import Samples
from bench.protocol.target import TargetSpec
from bench.protocol.task import Task

PERIODS = {
    "train": ["2001-01-01", "2003-12-31"],
    "validation": ["2004-01-01", "2004-06-30"],
    "test": ["2004-07-01", "2004-12-31"],
}
TASK = Task.model_validate({"name": "check", "periods": PERIODS})
REGION_COUNT = 24
FORECAST_TOLERANCE = 1e-4
RANGE_TOLERANCE = 1
MAX_OUT_OF_RANGE_FRACTION = 0.05
FIT_CHECK = "fits with gaps and a class missing; shapes and probabilities"
DETERMINISM_CHECK = "same seed, same forecasts"
PredictFunction = Callable[[Panel, Samples], Forecast]  # passes all samples to a fitted model in one batch


@lock_cache()
def make_check_dataset() -> Dataset:
    """Return a simulation with missing weather and static values, whose driest class is absent from training."""

    def write_files(directory: Path) -> None:
        write_simulation(directory, county_count=REGION_COUNT, years=range(2000, 2005))

    simulator_digest = compute_source_digest([PACKAGE_DIRECTORY / "data/sources/simulate.py"])
    directory = get_or_build_cache_entry(get_cache_directory() / "demo" / f"small-{simulator_digest}", write_files)
    panel = load_panel(TASK.source, str(directory))

    weather = panel.weather.copy()
    weather[np.random.default_rng(0).random(weather.shape) < 0.03] = np.nan
    weather[:, 0, -300:] = np.nan
    weather[:, 1, :600] = np.nan

    static = panel.static.copy()
    static[2, 0] = np.nan

    observations = panel.observations.copy()
    training_end = panel.get_week_index(TASK.periods.get_days("train")[1]) + 1
    observations[:, :training_end] = observations[:, :training_end].clip(0, TASK.target.maximum - 1)
    observations[3, training_end + 10 :] = TASK.target.maximum

    panel = replace(panel, weather=weather, observations=observations, static=static, cache_directory=None)
    return Dataset.from_panel(TASK, panel)


def perturb_panel_after(panel: Panel, day: int, target_spec: TargetSpec = TASK.target) -> Panel:
    """Return a copy of `panel` in which all values dated after `day`, in days since 1970-01-01, are different."""
    rng = np.random.default_rng(0)

    weather = panel.weather.copy()
    later_weather = weather[:, :, day - panel.first_day + 1 :]
    later_weather[:] = rng.uniform(0, 40, later_weather.shape)

    observations = panel.observations.copy()
    later_observations = observations[:, panel.get_week_index(day) + 1 :]
    shifts = rng.uniform(0.2 * target_spec.maximum, 0.8 * target_spec.maximum, later_observations.shape)
    later_observations[:] = (later_observations + shifts) % target_spec.maximum

    forecasts = panel.forecasts
    if forecasts:
        is_later = forecasts.issue_days + forecasts.delay_days > day
        forecasts = replace(forecasts, values=forecasts.values + np.float32(9) * is_later[:, None, None, None])
    return replace(panel, weather=weather, observations=observations, forecasts=forecasts, cache_directory=None)


class ConformanceSuite:
    """The checks of one model and problem type.

    Args:
        fit_predictor: Fits the model anew on the fixed split of `dataset`.
        dataset: The data. Its test samples are forecast.
        problem_type: "regression" or "classification".
    """

    def __init__(self, fit_predictor: Callable[[], Predictor], dataset: Dataset, problem_type: str):
        self._fit_predictor = fit_predictor
        self._panel = dataset.panel
        self._samples = dataset.samples["test"]
        self._target_spec = dataset.task.target
        self._problem_type = problem_type
        self._is_clock_cut = False

    def run(self) -> dict[str, str | None]:
        """Return the error message of each check by name, or None for one that passed."""
        try:
            predict = self._fit_model()
            forecast = predict(self._panel, self._samples)
        except Exception as error:
            return {FIT_CHECK: describe_error(error)}
        checks = {
            "range": partial(self._check_range, forecast),
            "no leak when the future changes": partial(self._check_future_perturbation, predict, forecast),
            "no leak when samples are reordered": partial(self._check_sample_order, predict, forecast),
            "no leak when samples are dropped": partial(self._check_sample_subset, predict, forecast),
            DETERMINISM_CHECK: partial(self._check_determinism, forecast),
        }
        messages = {FIT_CHECK: None} | {name: _run_check(check) for name, check in checks.items()}
        if self._is_clock_cut and messages[DETERMINISM_CHECK]:  # a fit that the budget ended need not be deterministic
            del messages[DETERMINISM_CHECK]
            reason = "the clock cut the fit; try smaller settings with --set"
            messages[f"{DETERMINISM_CHECK} (not checked: {reason})"] = None
        return messages

    def _fit_model(self) -> PredictFunction:
        predictor = self._fit_predictor()
        self._is_clock_cut = self._is_clock_cut or predictor.is_clock_cut
        return partial(predictor.predict, problem_type=self._problem_type, one_batch=True)

    def _check_range(self, forecast: Forecast) -> None:
        # A linear model overshoots slightly, and is clipped. Values far outside the range indicate a bug.
        values = forecast.values
        is_out_of_range = np.abs(values - self._target_spec.clip(values)) > RANGE_TOLERANCE
        if is_out_of_range.mean() > MAX_OUT_OF_RANGE_FRACTION:
            raise BenchError(
                f"Forecasts range from {values.min():.3g} to {values.max():.3g}."
                f" The target's range is from 0 to {self._target_spec.maximum}."
            )

    def _check_future_perturbation(self, predict: PredictFunction, expected: Forecast) -> None:
        day = int(np.median(self._samples.issue_days))
        is_earlier = self._samples.issue_days <= day
        actual = predict(perturb_panel_after(self._panel, day, self._target_spec), self._samples)
        explanation = (
            "when only data after their issue date changed, so the model reads later samples, whose past observations"
            " hold earlier targets. Forecast each sample from its own inputs"
        )
        _require_equal_forecasts(actual[is_earlier], expected[is_earlier], explanation)

    def _check_sample_order(self, predict: PredictFunction, expected: Forecast) -> None:
        order = np.random.default_rng(0).permutation(len(self._samples))
        explanation = "when the samples were in another order, so a sample's forecast depends on others or on its index"
        _require_equal_forecasts(predict(self._panel, self._samples[order]), expected[order], explanation)

    def _check_sample_subset(self, predict: PredictFunction, expected: Forecast) -> None:
        samples = self._samples
        is_selected = (samples.issue_days <= np.median(samples.issue_days)) & (samples.region_indexes % 3 > 0)
        explanation = "when other samples were dropped, so the model uses the rest of the batch. Fit any scaling in fit"
        _require_equal_forecasts(predict(self._panel, samples[is_selected]), expected[is_selected], explanation)

    def _check_determinism(self, expected: Forecast) -> None:
        predict = self._fit_model()
        explanation = "in a second fit with the same seed. Seed all randomness with setup.seed"
        _require_equal_forecasts(predict(self._panel, self._samples), expected, explanation)


def _require_equal_forecasts(actual: Forecast, expected: Forecast, explanation: str) -> None:
    sample_count = len(actual.values)
    differences = np.abs(actual.values - expected.values).reshape(sample_count, -1).max(axis=1)
    if actual.probabilities is not None and expected.probabilities is not None:
        probability_differences = np.abs(actual.probabilities - expected.probabilities).reshape(sample_count, -1)
        differences = np.maximum(differences, probability_differences.max(axis=1))
    if changed_count := (differences > FORECAST_TOLERANCE).sum():
        raise BenchError(
            f"{changed_count} of {sample_count} forecasts changed, by up to {differences.max():.2g}, {explanation}."
        )


def _run_check(check: Callable[[], None]) -> str | None:
    """Return the error message of `check`, or None if it passes."""
    try:
        check()
    except Exception as error:
        return describe_error(error)
    return None
