"""The spatial split and the folds of a backtest."""

from dataclasses import replace
from datetime import date, timedelta
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import make_inputs

import bench
from bench.data.dates import to_date, to_day
from bench.data.regions import could_be_us_counties
from bench.features import table
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import get_last_target_day
from bench.protocol.task import load_task


@pytest.fixture
def dataset():
    return Dataset.load(load_task("small", {"sampling": "reference"}))


def test_the_spatial_split_scores_whole_states_that_nothing_was_fitted_on(dataset):
    state_codes = np.array([int(region_id) // 1000 for region_id in dataset.panel.region_ids])
    folds = [make_fold(dataset, "spatial", seed) for seed in range(5)]
    for fold in folds:
        holdout_regions = set(fold.holdout_regions)
        fit_samples = fold.select_fit_samples(0, 1500, dense=True)
        scored_regions = {partition: set(samples.region_indexes) for partition, samples in fold.scored_samples.items()}
        assert len(fit_samples) > len(fold.fit_samples)
        assert scored_regions["validation"] <= scored_regions["test"] == holdout_regions
        assert scored_regions["tuning"] <= set(fit_samples.region_indexes) == set(range(24)) - holdout_regions
        assert not set(state_codes[fit_samples.region_indexes]) & set(state_codes[list(holdout_regions)])
        assert 24 / 5 <= len(holdout_regions) < 24 / 5 + np.bincount(state_codes).max()
    assert len({fold.holdout_regions for fold in folds}) > 1
    assert make_fold(dataset, "spatial", 0).holdout_regions == folds[0].holdout_regions


def test_holdout_regions_do_not_affect_the_scalers(dataset):
    fold = make_fold(dataset, "spatial")
    weather = dataset.panel.weather.copy()
    weather[:, list(fold.holdout_regions)] += 50
    static = dataset.panel.static.copy()
    static[list(fold.holdout_regions)] += 1
    perturbed_panel = replace(dataset.panel, weather=weather, static=static, cache_directory=None)
    (original,) = make_inputs(fold, [fold.fit_samples])
    (perturbed,) = make_inputs(replace(fold, dataset=replace(dataset, panel=perturbed_panel)), [fold.fit_samples])
    np.testing.assert_array_equal(original.windows(), perturbed.windows())
    np.testing.assert_array_equal(original.static(), perturbed.static())


def test_other_regions_are_held_out_by_their_coordinates(dataset):
    coordinates = np.array([[-1, 30 + index // 2] for index in range(24)], np.float32)
    non_us_panel = replace(dataset.panel, static=coordinates, static_names=["lat", "lon"], has_us_counties=False)
    assert could_be_us_counties(dataset.panel.region_ids, dataset.panel.get_coordinates())
    assert not could_be_us_counties(non_us_panel.region_ids, non_us_panel.get_coordinates())
    holdout_regions = make_fold(replace(dataset, panel=non_us_panel), "spatial").holdout_regions
    assert len(holdout_regions) == 6
    assert len({index // 2 for index in holdout_regions}) == 3
    panel_without_coordinates = replace(non_us_panel, static_names=["a", "b"])
    with pytest.raises(bench.BenchError, match="lat and lon"):
        make_fold(replace(dataset, panel=panel_without_coordinates), "spatial")


def test_an_ensemble_is_tuned_under_the_spatial_split(without_mlflow):
    settings = {"ensemble.members": ["persistence", "transition"]}
    results = bench.run("small", models="ensemble", horizon=1, target="regression", split="spatial", settings=settings)
    assert results[["status", "tuned_on"]].to_numpy().tolist() == [["ok", "tuning"]]


@pytest.mark.parametrize(("year", "last_issue_date"), [(2005, date(2005, 12, 29)), (2006, date(2006, 11, 16))])
def test_a_year_is_scored_on_every_thursday_that_has_its_targets(dataset, year, last_issue_date):
    fold = make_fold(dataset, year=year)
    days = (date(year, 1, 1) + timedelta(offset) for offset in range(365))
    thursdays = [day for day in days if day.weekday() == 3 and day <= last_issue_date]
    assert [to_date(int(day)) for day in fold.scored_samples["test"].issue_days] == thursdays * 24
    first_tuning_day = to_day(date(year - 2, 1, 1))
    first_scored_day = to_day(date(year, 1, 1))
    last_fit_target, last_tuning_target = (
        get_last_target_day(fold.panel, samples.issue_days, fold.task.horizon_count).max()
        for samples in (fold.select_fit_samples(0, 10**5, dense=True), fold.tuning_samples)
    )
    assert last_fit_target <= fold.training_days[1] < first_tuning_day <= fold.tuning_samples.issue_days.min()
    assert first_scored_day - 8 < last_tuning_target < first_scored_day


def test_features_are_built_once_per_year(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    spy = Mock(wraps=table.compute_neighbour_features)
    monkeypatch.setattr(table, "compute_neighbour_features", spy)
    for year in (2005, 2006):
        call_counts = [spy.call_count]
        for horizon, problem_type in ((1, "regression"), (4, "classification")):
            bench.fit("small", "persistence", year=year, horizon=horizon, target=problem_type).inputs("test").features()
            call_counts.append(spy.call_count)
        assert call_counts[0] < call_counts[1] == call_counts[2]
