"""Archives of weather forecasts: reading them, calibrating them, and what models gain from them."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import make_inputs, run_command, write_model, write_weather_forecasts

import bench
from bench import BenchError
from bench.data.dates import to_day
from bench.features.inputs import get_future_weather
from bench.features.pipeline import fit_pipeline
from bench.plugins.conformance import perturb_panel_after
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.task import load_task

pytestmark = pytest.mark.usefixtures("without_mlflow")


def load_dataset(**source):
    settings = {f"source.{key}": value for key, value in ({"forecasts": "runs.parquet"} | source).items()}
    return Dataset.load(load_task("small", settings | {"sampling": "weekly"}), "data")


def make_test_inputs(dataset):
    return make_inputs(make_fold(dataset), [dataset.samples["test"]], ["scenarios"])[0]


def correlate(first, second):
    is_valid = ~np.isnan(first + second)
    return np.corrcoef(first[is_valid], second[is_valid])[0, 1]


def test_members_are_averaged_across_batches_and_a_repeated_row_is_refused(simulation, monkeypatch):
    monkeypatch.setattr("bench.data.readers.tables.BATCH_ROWS", 20_000)
    write_weather_forecasts(simulation, member_count=2, noise=0.5)
    rows = pl.read_parquet("data/runs.parquet")
    panel = load_dataset().panel
    archive = panel.forecasts
    assert archive.predictors == ["prectot", "t2m"]
    means = rows.group_by("fips", "issue_date", "valid_date").agg(pl.col("PRECTOT").mean())
    for fips, issued, valid, expected in means.sample(200, seed=0).rows():
        run = archive.issue_days.tolist().index(to_day(issued))
        value = archive.values[run, panel.region_ids.index(f"{fips:05}"), 0, (valid - issued).days - 1]
        assert value == pytest.approx(expected, rel=1e-5)
    pl.concat([rows, rows[:1]]).write_parquet("data/runs.parquet")
    with pytest.raises(BenchError, match=f"row {rows.height + 1}: it repeats"):
        load_dataset()


def test_stations_in_fahrenheit_with_any_predictor_give_the_same_as_regions(simulation):
    write_weather_forecasts(simulation)
    expected = load_dataset().panel.forecasts.values[:, :, 1]
    coordinates = pl.read_csv("data/soil_data.csv").select("fips", "lat", "lon")
    pl.read_parquet("data/runs.parquet").join(coordinates.cast({"fips": pl.Int64}), on="fips").select(
        "lat",
        "lon",
        "issue_date",
        "valid_date",
        station=pl.format("City {}", "fips"),
        tmean_f=pl.col("T2M") * 1.8 + 32,
        pop_percent=100.0 * (pl.col("PRECTOT") > 1),
    ).write_csv("data/runs.csv")
    dataset = load_dataset(forecasts="runs.csv")
    assert dataset.panel.forecasts.predictors == ["pop_percent", "tmean_f"]
    np.testing.assert_allclose(dataset.panel.forecasts.values[:, :, 1], expected, atol=0.1)
    inputs = make_test_inputs(dataset)
    assert correlate(inputs.weather_forecast()[:, 0, 0], np.cbrt(get_future_weather(inputs)[:, 0, 0])) > 0.6


def test_a_biased_forecast_is_calibrated_and_scenarios_follow_it(simulation):
    write_weather_forecasts(simulation)
    rows = pl.read_parquet("data/runs.parquet")
    noise = np.random.default_rng(0).normal(0, 3, rows.height)
    rows.with_columns(pl.col("T2M") + noise + pl.col("fips") % 5, pl.col("PRECTOT") * 1.5).write_parquet(
        "data/runs.parquet"
    )
    inputs = make_test_inputs(load_dataset())
    observed = get_future_weather(inputs)
    scenarios = inputs.scenarios()
    errors = scenarios[:, :, 1, 2].mean(axis=1) - observed[:, 1, 2]
    assert abs(np.nanmean(errors)) < 0.3
    assert np.nanstd(errors) < 0.6 * np.nanstd(observed[:, 1, 2])
    assert np.nanstd(errors) == pytest.approx(np.nanstd(scenarios[:, :, 1, 2], axis=1).mean(), rel=0.35)
    assert correlate(scenarios[:, :, 1, 0].mean(axis=1), observed[:, 1, 0]) > 0.9
    climatology = make_test_inputs(Dataset.load(load_task("small", {"sampling": "weekly"}))).scenarios()
    np.testing.assert_array_equal(scenarios[:, :, 3:], climatology[:, :, 3:])


def test_shuffled_forecasts_are_ignored(simulation):
    write_weather_forecasts(simulation)
    rows = pl.read_parquet("data/runs.parquet")
    rows.with_columns(pl.col("PRECTOT", "T2M").shuffle(0)).write_parquet("data/runs.parquet")
    assert np.nanstd(make_test_inputs(load_dataset()).weather_forecast()) < 0.1


@pytest.mark.parametrize("delay", [0, 2])
def test_nothing_published_after_a_samples_date_changes_its_inputs(simulation, delay):
    write_weather_forecasts(simulation, noise=0.3)
    dataset = load_dataset(forecast_delay=f"{delay}d")
    day = int(dataset.samples["test"].issue_days.min())
    is_selected = dataset.samples["test"].issue_days == day
    inputs = make_test_inputs(dataset)[is_selected]
    perturbed = make_test_inputs(replace(dataset, panel=perturb_panel_after(dataset.panel, day)))[is_selected]
    assert not np.isnan(inputs.weather_forecast()[:, 0]).any()
    np.testing.assert_array_equal(perturbed.scenarios(), inputs.scenarios())
    assert perturbed.features().equals(inputs.features())
    archive = dataset.panel.forecasts
    run = archive.find_runs(np.array([0]), np.array([day]))
    assert day - archive.issue_days[run] == (8 if delay else 1)


def test_only_training_samples_get_simulated_forecasts_and_those_have_the_real_skill(simulation):
    write_weather_forecasts(simulation, noise=1)
    fold = make_fold(load_dataset())
    sample_sets = [fold.fit_samples, fold.fit_samples, fold.scored_samples["test"]]
    training, unsimulated, test = fit_pipeline(fold, sample_sets, ["scenarios"], training_set_index=0)[1]
    assert np.isnan(unsimulated.weather_forecast()).all()
    real_correlation = np.nanmean(test._get_calibrated_forecast().correlation[:, 1, 0])
    simulated = training._get_calibrated_forecast()
    observed = np.cbrt(get_future_weather(training)[:, 1, 0] / 7)
    anomalies = (observed - simulated.mean[:, 1, 0]) / simulated.standard_deviation[:, 1, 0]
    assert correlate(training.weather_forecast()[:, 1, 0], anomalies) == pytest.approx(real_correlation, abs=0.03)


def test_a_board_is_limited_to_the_samples_with_a_forecast(simulation):
    options = write_weather_forecasts(simulation)
    pl.read_parquet("data/runs.parquet").filter(pl.col("issue_date").dt.year() < 2006).write_parquet(
        "data/runs.parquet"
    )
    bench.run("small", models="climatology", horizon=2, target="regression")
    with pytest.raises(BenchError, match="No sample of small has a weather forecast"):
        bench.leaderboard(with_forecast=True)
    bench.run("small", models="persistence", horizon=2, target="regression", **options)
    rows = bench.forecasts(models="climatology")
    last_valid_date = pl.read_parquet("data/runs.parquet")["valid_date"].max()
    rows = rows[rows["issued"].dt.date < last_valid_date]
    comparison = bench.compare("small", "climatology", "persistence", with_forecast=True).iloc[0]
    assert comparison["a_score"] == pytest.approx((rows["forecast"] - rows["observed"]).abs().mean(), rel=1e-5)
    assert set(bench.leaderboard(with_forecast=True)["n"]) == {len(rows)}


def test_an_archive_without_verified_runs_is_not_used_and_the_user_is_told(simulation, caplog):
    options = write_weather_forecasts(simulation)
    pl.read_parquet("data/runs.parquet").filter(pl.col("issue_date").dt.year() > 2005).write_parquet(
        "data/runs.parquet"
    )
    inputs = bench.fit("small", write_model(), **options).inputs("test")
    assert np.isnan(inputs.weather_forecast()).all()
    assert "The weather forecasts are not used" in caplog.text


def test_a_drafted_task_reads_the_forecasts(simulation):
    write_weather_forecasts(simulation)
    assert run_command("tasks", "new", "drafted", "--data", "data").returncode == 0
    assert "runs of the weather" in run_command("data", "prepare", "drafted").stdout


@pytest.mark.slow
def test_lightgbm_gains_from_an_archive_that_starts_after_its_training_period(simulation):
    options = write_weather_forecasts(simulation, noise=0.2)
    settings = {"task.sampling": "weekly", "lightgbm.trials": 1, "lightgbm.params.min_data_in_leaf": 100}
    run_options = {"models": "lightgbm", "horizon": 2, "target": "regression", "data": "data"}
    without_forecasts = bench.run("small", **run_options, settings=settings)
    with_forecasts = bench.run("small", **run_options, settings=settings | options["settings"])
    assert with_forecasts["rps"].item() < 0.97 * without_forecasts["rps"].item()


@pytest.mark.slow
def test_an_outlook_says_where_climatology_stands_in_and_names_its_drivers(simulation):
    pytest.importorskip("torch")
    options = write_weather_forecasts(simulation, first_year=2001)
    rows = pl.read_parquet("data/runs.parquet")
    stop_date = rows["issue_date"].max() - timedelta(90)
    rows.filter((pl.col("fips") != rows["fips"].min()) | (pl.col("issue_date") < stop_date)).write_parquet(
        "data/runs.parquet"
    )
    outlook = bench.forecast("small", model="scenario", out="out", as_of="2006-11-02", **options).query("horizon == 2")
    assert outlook["has_weather_forecast"].tolist() == [False] + [True] * 23
    assert "No weather forecast could be used for 1 of 24 regions" in Path("out/index.html").read_text()
    assert outlook["drivers"].str.contains("Pointing to (?:drier|wetter) conditions").any()
    assert "weather forecast" not in outlook["drivers"].iloc[0]
