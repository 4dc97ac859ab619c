"""A Predictor holds all of its fitted state, and the task alone decides the classes and horizons."""

import gc
import shutil
import types
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import write_model

import bench
from bench import BenchError
from bench.data.panel import Panel
from bench.execution.fit import FitOptions, fit_predictor
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
from bench.features.inputs import Inputs
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import Samples
from bench.protocol.task import load_task

SMALL_SETTINGS = {
    "lightgbm": {"lightgbm.trials": 1, "lightgbm.rounds": 20},
    "scenario": {"scenario.steps": 20, "scenario.max_samples": 2000},
    "cnn": {"cnn.epochs": 1, "cnn.max_samples": 500},
    "ensemble": {"ensemble.members": ["ridge", "climatology"], "ridge.trials": 1},
}


def fit_small_predictor(model, dataset, problem_type="regression"):
    if model in ("scenario", "cnn"):
        pytest.importorskip("torch")
    (spec,) = resolve_specs(make_grid("small", models=[model], settings=SMALL_SETTINGS.get(model)), in_process=True)
    return fit_predictor(spec, make_fold(dataset), FitOptions((problem_type,), horizon=2))


def iterate_references(root):
    """Yield the objects that `root` holds, directly or through closures."""
    visited = {id(root): root}
    pending = [root]
    while pending:
        value = pending.pop()
        yield value
        children = (value.__closure__ or ()) if isinstance(value, types.FunctionType) else gc.get_referents(value)
        for child in children:
            if id(child) not in visited and not isinstance(child, type | types.ModuleType):
                visited[id(child)] = child
                pending.append(child)


@pytest.mark.parametrize("model", ["lightgbm", "scenario", "cnn", "ensemble", "analog", "user"])
def test_forecasts_are_equal_on_a_reordered_and_extended_copy(model, simulation, monkeypatch):
    if model == "user":
        model = write_model(predict="inputs.features()['spi_30d'] + inputs.windows()[:, -1, 0] + inputs.county")
    monkeypatch.setenv("BENCH_CACHE", "first-cache")
    shutil.copytree(simulation, "first")
    rows = pl.read_parquet("first/timeseries.parquet")
    rows.filter(pl.col("date") < date(2006, 1, 1)).write_parquet("first/timeseries.parquet")
    dataset = Dataset.load(load_task("small"), "first")
    samples = dataset.samples["test"][::7]
    problem_type = "classification" if model == "lightgbm" else "regression"
    predictor = fit_small_predictor(model, dataset, problem_type)
    expected = predictor.predict(dataset.panel, samples, problem_type)

    assert not any(isinstance(value, Panel | Inputs | np.memmap) for value in iterate_references(predictor))
    for directory in ("first", "first-cache"):
        shutil.rmtree(directory)
    monkeypatch.setenv("BENCH_CACHE", "second-cache")
    panel = Dataset.load(load_task("small")).panel
    order = np.random.default_rng(0).permutation(len(panel.region_ids))
    panel = panel.select([panel.region_ids[index] for index in order], panel.variables)
    moved_samples = Samples(np.argsort(order)[samples.region_indexes], samples.issue_days)
    forecast = predictor.predict(panel, moved_samples, problem_type)
    np.testing.assert_array_equal(forecast.values, expected.values)
    np.testing.assert_array_equal(forecast.probabilities, expected.probabilities)


def test_the_training_period_of_the_new_panel_is_not_used():
    dataset = Dataset.load(load_task("small"))
    predictor = fit_small_predictor("scenario", dataset)
    samples = dataset.samples["test"][::7]
    samples = samples[samples.issue_days > samples.issue_days.max() - 300]
    weather = dataset.panel.weather.copy()
    weather[:, :, :1000] *= 2
    altered = replace(dataset.panel, weather=weather, cache_directory=None)
    expected, forecast = (predictor.predict(panel, samples, "regression") for panel in (dataset.panel, altered))
    # The soil water of years ago has not quite decayed to nothing.
    np.testing.assert_allclose(forecast.probabilities, expected.probabilities, atol=1e-3)


def test_unknown_regions_and_missing_variables_are_named():
    dataset = Dataset.load(load_task("small"))
    predictor = fit_small_predictor("climatology", dataset)
    panel = dataset.panel
    with pytest.raises(BenchError, match="not fitted for region new"):
        predictor.predict(
            replace(panel, region_ids=["new", *panel.region_ids[1:]]), dataset.samples["test"], "regression"
        )
    with pytest.raises(BenchError, match="lacks PRECTOT"):
        predictor.predict(panel.select(panel.region_ids, panel.variables[1:]), dataset.samples["test"], "regression")


@pytest.mark.slow
def test_a_task_with_four_classes_and_eight_horizons_runs_everywhere(without_mlflow, simulation):
    pytest.importorskip("torch")
    shutil.copytree(simulation, "data")
    rows = pl.read_parquet("data/timeseries.parquet")
    rows.with_columns(pl.col("score").clip(0, 3)).write_parquet("data/timeseries.parquet")
    task = Path("tasks/small.yaml").read_text().replace(str(simulation), "../data")
    Path("tasks/small.yaml").write_text(task + "horizons: [1, 8]\ntarget: {labels: [wet, normal, dry, arid]}\n")
    settings = {key: value for model in SMALL_SETTINGS.values() for key, value in model.items()}
    models = ["persistence", "transition", "analog", "logistic", *SMALL_SETTINGS]
    results = bench.run("small", models=models, horizon=8, settings=settings)
    assert results["error"].dropna().tolist() == []
    forecasts = bench.forecasts("small", horizon=8)
    assert forecasts.filter(regex=r"^p\d").columns.tolist() == ["p0", "p1", "p2", "p3"]
    assert forecasts["forecast"].max() == 3
    assert "arid" in bench.write_report("small").read_text()
    outlook = bench.forecast("small", model="transition", out="outlook")
    assert outlook["horizon"].max() == 8
    assert set(outlook["category"]) <= {"wet", "normal", "dry", "arid"}
