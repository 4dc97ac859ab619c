"""`bench tune` and `bench explain`, and models that see all regions."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BENCH, find_results, list_mlflow_runs, write_model

import bench
from bench import BenchError

TUNABLE = """
from typing import Annotated
import bench, pydantic
class Shifted(bench.Model):
    targets = ["regression"]
    class Settings(pydantic.BaseModel):
        shift: Annotated[float, bench.Search(0.0, 0.5)] = 0.9
    def fit(self, train, tune, setup):
        pass
    def predict(self, inputs):
        return inputs.current + self.settings.shift
"""
GRAPH = """
import bench, numpy as np
class Graph(bench.Model):
    sees = ["all regions"]
    targets = ["regression"]
    def fit(self, train, tune, setup):
        self.train = train
    def predict(self, inputs):
        adjacency = inputs.adjacency()
        maps = inputs.current.reshape(-1, adjacency.shape[0])
        return {expression}.ravel()
"""
NEIGHBOUR_MEAN = "(maps @ adjacency / adjacency.sum(axis=0))"


def write_file(name, text):
    Path(name).write_text(text)


@pytest.mark.slow
def test_the_best_trial_becomes_a_preset_and_no_trial_becomes_a_result():
    write_file("shifted.py", TUNABLE)
    trials = bench.tune("small", model="shifted.py:Shifted", trials=3, horizon=2, jobs=2)
    best = trials[trials["best"]].iloc[0]
    assert trials["settings"][0] == {}
    assert best["score"] == trials["score"].min() < trials["score"][0]
    assert find_results() == []
    parent, *children = sorted(list_mlflow_runs(), key=lambda run: "bench_trial" in run.data.tags)
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert sorted(run.data.metrics["trial_mae"] for run in children) == sorted(trials["score"])
    assert bench.run("small", models="Shifted-tuned", horizon=2)["val_mae"].item() == best["score"]

    with Path(best["preset"]).open("a") as file:
        file.write("budget: 5s\n")
    with pytest.raises(BenchError, match="was edited or not written by bench tune"):
        bench.tune("small", model="shifted.py:Shifted", trials=4, horizon=2)


def test_a_study_refuses_test_years_and_a_model_without_a_search_space():
    with pytest.raises(BenchError, match="Tune on years before 2005"):
        bench.tune("small", model="lightgbm", years="2004-2005")
    with pytest.raises(BenchError, match="persistence has no search space"):
        bench.tune("small", model="persistence")


@pytest.mark.slow
def test_a_killed_study_resumes_without_losing_a_trial():
    write_file("shifted.py", TUNABLE)
    command = [*BENCH, "tune", "small", "--model", "shifted.py:Shifted", "--trials", "6", "--horizon", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        reported = [process.stderr.readline() for _ in range(3)]
        process.send_signal(signal.SIGKILL)
    new_trials = []
    trials = bench.tune("small", model="shifted.py:Shifted", trials=6, horizon=2, on_trial=new_trials.append)
    assert trials["status"].tolist() == ["ok"] * 6
    assert len(new_trials) == 3
    assert all(f"mae {score:.5f}" in line for score, line in zip(trials["score"], reported, strict=False))
    assert len(list_mlflow_runs()) == 7


@pytest.mark.slow
def test_a_presets_space_is_searched_on_backtest_years_with_pruning():
    Path("configs").mkdir()
    write_file("shifted.py", TUNABLE)
    write_file("configs/wide.yaml", "model: shifted.py:Shifted\ntune: {shift: {low: 0.0, high: 3.0}}")
    settings = {
        "task.periods.validation": ["2005-01-01", "2005-12-31"],
        "task.periods.test": ["2006-01-01", "2006-12-31"],
    }
    trials = bench.tune("small", model="wide", trials=9, years=2005, horizon="1,2", metric="rmse", settings=settings)
    assert set(trials["status"]) == {"ok", "pruned"}
    backtest = bench.backtest("small", models="wide-tuned", years=2005, horizon="1,2", settings=settings)
    assert backtest["rmse"].mean() == pytest.approx(trials["score"].min())


def test_importance_finds_the_one_input_that_a_model_uses():
    predict = "np.nan_to_num(inputs.features(['score', 'lat'])['score'].to_numpy())"
    model = write_model(predict=predict + " + 0 * np.nan_to_num(inputs.windows(7)[:, 0, 0])")
    importance = bench.explain("small", model=model, horizon=1, settings={"task.sampling": "weekly"}).set_index("group")
    assert importance.index[0] == "level"
    assert 0 < importance["low"].iloc[0] < importance["importance"].iloc[0] < importance["high"].iloc[0]
    assert {"place", "window: PRECTOT"} <= set(importance.index)
    assert (importance["importance"].iloc[1:].abs() < 1e-9).all()


def test_a_model_that_sees_all_regions_gets_whole_dates_and_only_its_own_targets():
    write_file("graph.py", GRAPH.format(expression=NEIGHBOUR_MEAN))
    fitted = bench.fit("small", "graph.py:Graph", split="spatial", settings={"task.sampling": "weekly"})
    train = fitted.model.train
    assert (train.inputs.county.reshape(-1, 24) == np.arange(24)).all()
    assert (np.isnan(train.y) == ~train.inputs.mask).all()
    rows = fitted.predict("test")
    panel = fitted.fold.panel
    regions = pd.Index(panel.region_ids).get_indexer(rows["region"])
    assert set(regions).isdisjoint(train.inputs.county[train.inputs.mask])
    adjacency = train.inputs.adjacency().toarray()
    assert (adjacency == adjacency.T).all()
    assert (adjacency.sum(axis=1) >= 6).all()
    weeks = panel.get_week_index(rows["issued"].to_numpy().astype("datetime64[D]").astype(int))
    expected = [
        panel.observations[adjacency[region] > 0, week].mean() for region, week in zip(regions, weeks, strict=True)
    ]
    np.testing.assert_allclose(rows["forecast"], expected, atol=1e-5)


@pytest.mark.parametrize(("expression", "is_ok"), [(NEIGHBOUR_MEAN, True), ("np.roll(maps, -1, axis=0)", False)])
def test_the_check_of_such_a_model_finds_leaks_across_dates_only(expression, is_ok):
    write_file("graph.py", GRAPH.format(expression=expression))
    assert all(row["ok"] for row in bench.check("graph.py:Graph")) == is_ok
