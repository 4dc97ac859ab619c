"""Leaderboards by any metric: their values, slices, weights and verdicts, on stored results with chosen forecasts."""

import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import find_results, list_mlflow_runs, run_command, write_model
from sklearn import metrics

import bench
from bench.data.regions import get_state
from bench.evaluation.boards import load_boards
from bench.evaluation.ranking import rank_board
from bench.evaluation.strata import COUNTY_AREAS_PATH
from bench.execution.fit import fit_reference
from bench.execution.outcomes import make_outcome, make_region_file
from bench.execution.planning.grid import make_grid
from bench.execution.planning.plan import make_plan
from bench.metrics.forecast import Forecast
from bench.metrics.registry import METRICS
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.report import leaderboard_text
from bench.storage.forecast_table import QUANTILE_COLUMNS, make_sample_rows
from bench.storage.schema import FitMetadata
from bench.storage.store import Store


@pytest.fixture(autouse=True)
def use_weekly_sampling(workspace):
    with (workspace / "tasks/small.yaml").open("a") as file:
        file.write("sampling: weekly\n")


@pytest.fixture
def store_entry():
    """Return a function that stores a forecast, which is `weight` of the way from persistence to the observation."""

    @cache
    def load_fold(horizon):
        grid = make_grid("small", models="persistence", target="regression", horizon=horizon)
        (job,) = make_plan([grid]).jobs.values()
        return job, make_fold(Dataset.load(job.task, None))

    def store(name, weight=0, noise=0.0, *, horizons=(3,), seed=0, has_probabilities=True):
        rng = np.random.default_rng([seed, *name.encode()])
        for horizon in horizons:
            job, fold = load_fold(horizon)
            preset = job.preset if name == "persistence" else job.preset.model_copy(update={"name": name, "model": "x"})
            job = job.model_copy(update={"preset": preset, "seed": seed})
            partitions = {}
            for partition, samples in fold.scored_samples.items():
                rows = make_sample_rows(fold.panel, samples, partition, horizon)
                current, observed = rows["current", "target"].to_numpy().T
                values = current + weight * (observed - current) + rng.normal(0, noise, len(rows))
                densities = np.exp(-3 * np.square(values[:, None] - np.arange(6)))
                probabilities = densities / densities.sum(axis=1, keepdims=True) if has_probabilities else None
                partitions[partition] = (rows, Forecast(values, probabilities))
            files = make_region_file(fold.panel)
            table = fit_reference(fold, horizon)
            outcome = make_outcome(job, "regression", horizon, partitions, FitMetadata(), {}, files, table)
            with Store().claim_job(job.keys[0], job.title) as directory:
                Store().save(outcome, directory)

    return store


def get_mean_rows(**options):
    return bench.leaderboard(**options).query("horizon == 'mean'").set_index("entry")


def get_verdict(**options):
    return leaderboard_text.format_verdict(rank_board(load_boards("results", **options)[0]))


def compute_onset_brier_score(rows, weights=None):
    at_risk = rows["current"].round() < 2
    probability = rows[["p2", "p3", "p4", "p5"]].sum(axis=1).clip(0, 1)
    squared_errors = np.square(probability - (rows["observed"].round() >= 2))
    return np.average(squared_errors[at_risk], weights=None if weights is None else weights[at_risk])


def test_skill_needs_no_run_of_transition_and_averages_over_seeds(store_entry):
    for seed in (0, 1):
        store_entry("good", 0.6, 0.2, seed=seed)
    store_entry("point", 0.3, has_probabilities=False)
    before = get_mean_rows(metric="brier-onset")
    assert before["scored_as_certain"].to_dict() == {"good": False, "point": True}
    run = bench.run("small", models="transition", horizon=3, target="regression")
    assert run["brier_onset_skill"].item() == run["rps_skill"].item() == 0
    assert list_mlflow_runs()[0].data.metrics["rps"] == run["rps"].item()
    values = (
        bench.forecasts(models=["good", "transition"])
        .groupby(["model", "seed"], observed=True)
        .apply(compute_onset_brier_score, include_groups=False)
    )
    assert before.loc["good", "score"] == pytest.approx(values["good"].mean(), rel=1e-5)
    assert before.loc["good", "skill"] == pytest.approx(1 - values["good"].mean() / values["transition"][0], rel=1e-5)
    latex = run_command("leaderboard", "--metric", "brier-onset", "--format", "latex").stdout
    assert "Brier score (onset)" in latex
    assert "(certain) marks an entry without probabilities" in latex


@pytest.mark.usefixtures("without_mlflow")
def test_results_without_stored_sums_are_ranked_from_their_forecasts(store_entry):
    store_entry("good", 0.6, 0.2)
    expected = {metric.name: get_mean_rows(metric=metric.name).loc["good"] for metric in METRICS}

    def delete_sums():
        for path in Path("results").glob("*/*/metric_sums.npz"):
            path.unlink()

    delete_sums()
    row = get_mean_rows(metric="rps").loc["good"]
    assert row["rank"] == 1
    assert np.isnan(row["skill"])
    assert "Run the model transition" in run_command("leaderboard", "--metric", "rps").stdout
    assert bench.write_report(metric="rps").exists()
    bench.run("small", models="transition", horizon=3, target="regression")
    delete_sums()
    columns = ["score", "skill", "skill_low", "skill_high"]
    for name, row in expected.items():
        assert get_mean_rows(metric=name).loc["good", columns].tolist() == pytest.approx(row[columns].tolist())


@pytest.mark.parametrize("by", ["season", "region", "year", "class"])
def test_slices_and_area_weights_equal_a_naive_grouping(store_entry, by, monkeypatch):
    store_entry("good", 0.6, 0.2)
    rows = bench.forecasts()
    with pytest.raises(bench.BenchError, match="needs the regions' areas"):  # simulated counties have none
        bench.leaderboard(weight="area")
    area_by_region = pd.Series(np.arange(1, 25) ** 2, rows["region"].unique(), name="area_km2")
    area_by_region.to_csv("areas.csv", index_label="fips")
    monkeypatch.setattr("bench.evaluation.strata.COUNTY_AREAS_PATH", Path("areas.csv"))
    areas = rows["region"].map(area_by_region)
    issued = pd.to_datetime(rows["issued"])
    board = get_mean_rows(by=by, weight="area").set_index("stratum")
    stratum, is_selected = {
        "season": ("Dec-Feb", issued.dt.month.isin([12, 1, 2])),
        "year": ("2006", issued.dt.year == 2006),
        "class": ("D0", rows["current"].round() == 1),
        "region": ("Southeast", rows["region"].map(get_state).isin(["AL", "FL", "GA", "NC", "SC", "VA"])),
    }[by]
    for name, selected in (("all", rows), (stratum, rows[is_selected])):
        mae, reference_mae = (
            metrics.mean_absolute_error(selected["observed"], selected[column], sample_weight=areas[selected.index])
            for column in ("forecast", "current")
        )
        row = board.loc[name]
        assert row[["n", "score", "skill"]].tolist() == pytest.approx(
            [len(selected), mae, 1 - mae / reference_mae], rel=1e-4
        )
        assert row["skill_low"] < row["skill"] < row["skill_high"]
    assert board["n"].sum() == 2 * len(rows)
    brier_score = get_mean_rows(metric="brier-onset", weight="area")["score"].item()
    assert brier_score == pytest.approx(compute_onset_brier_score(rows, areas), rel=1e-5)


def test_county_areas_are_close_to_the_census_figures():
    areas = pd.read_csv(COUNTY_AREAS_PATH, dtype={"fips": str}).set_index("fips")["area_km2"]
    assert areas[["06071", "04005", "19169"]].tolist() == pytest.approx([52_073, 48_332, 1_486], rel=0.02)


@pytest.mark.parametrize("board_seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_the_mark_the_interval_and_compare_agree(store_entry, board_seed):
    rng = np.random.default_rng(board_seed)
    horizons = (1, 3)[: 1 + board_seed % 2]
    store_entry("persistence", horizons=horizons, has_probabilities=False)
    for index in range(4):
        weight = rng.uniform(0, 0.25)
        for seed in range(rng.integers(1, 4)):
            store_entry(
                f"model-{index}", weight + rng.normal(0, 0.02), rng.uniform(0.02, 0.05), horizons=horizons, seed=seed
            )
    verdicts = set()
    for metric in ("mae", "f1", "rps", "brier-onset"):
        board = bench.leaderboard(metric=metric)
        rows = board.set_index(["entry", "horizon"])
        for leader in board[board["leader"]]["entry"].unique():
            for other in set(board["entry"]) - {leader}:
                for comparison in bench.compare("small", other, leader, metric=metric).itertuples():
                    leader_row = rows.loc[(leader, comparison.horizon)]
                    if not leader_row["leader"]:
                        continue
                    is_tied = rows.loc[(other, comparison.horizon), "tied_with_leader"]
                    verdicts.add(is_tied)
                    assert is_tied == (comparison.better != leader) == (comparison.low <= 0 <= comparison.high)
                    assert is_tied == (comparison.p_value >= 0.05)
                    if metric in ("mae", "f1") and other.startswith("persistence"):
                        assert is_tied == (leader_row["skill_low"] <= 0)
    assert verdicts == {True, False}


def test_a_verdict_on_one_seed_says_so_and_seed_variance_widens_the_interval(store_entry):
    store_entry("first", 0.5)
    store_entry("second", 0.3)
    assert "With one seed of first and second, this verdict concerns these fits only." in get_verdict()
    assert bench.compare("small", "first", "second")["better"].tolist() == ["first", "first"]
    assert "--seed 0,1,2" in run_command("compare", "small", "first", "second").stdout
    for seed, weight in ((1, 0.2), (2, 0.6)):
        store_entry("first", weight, seed=seed)
        store_entry("second", weight, seed=seed)
    assert bench.compare("small", "first", "second")["better"].isna().all()
    assert "first is statistically tied with 1 other model." in get_verdict()
    assert "one seed" not in get_verdict()


def test_entries_with_fewer_horizons_change_no_rank(store_entry):
    for name, weight in (("a", 0.1), ("b", 0.2)):
        store_entry(name, weight, horizons=(1, 2))
    store_entry("a", 0.9, horizons=(3,))
    store_entry("b", 0.1, horizons=(3,))
    for name in ("x", "y", "z"):
        store_entry(name, 0.05, horizons=(1,))
        assert get_mean_rows()["rank"].dropna().to_dict() == {"a": 1, "b": 2}


def test_diagnostics_are_data_frames_and_average_over_seeds(store_entry):
    for seed in (0, 1):
        store_entry("good", 0.4, 0.3, seed=seed)
    tables = bench.compute_diagnostics("small")
    rows = bench.forecasts().query("current.round() < 2")
    areas = [
        metrics.roc_auc_score(group["observed"].round() >= 2, (group[["p2", "p3", "p4", "p5"]].sum(axis=1) * 1000) // 1)
        for _, group in rows.groupby("seed")
    ]
    onset = {name: table.query("event == 'onset'") for name, table in tables.items()}
    assert onset["roc_area"]["roc_area"].item() == pytest.approx(np.mean(areas), abs=1e-4)
    assert onset["reliability"]["sample_count"].sum() == len(rows) / 2
    assert 0 < onset["economic_value"]["value"].max() < 1
    figures = {path.stem.split("-", 3)[-1] for path in (bench.write_report().parent / "figures").iterdir()}
    assert {"roc-onset", "value-onset", "reliability-onset"} <= figures


@pytest.mark.usefixtures("without_mlflow")
def test_a_submission_carries_quantiles():
    bench.export("small", out="export", windows=False)
    rows = pd.read_csv("export/submission.csv").query("horizon == 3").assign(forecast=1.0)
    rows[QUANTILE_COLUMNS] = np.linspace(0, 2, 9)
    rows.to_csv("filled.csv", index=False)
    crps = bench.score("small", "filled.csv", name="mine")["crps"].item()
    observed = bench.forecasts()["observed"]
    losses = [metrics.mean_pinball_loss(observed, rows[name], alpha=int(name[1:]) / 100) for name in QUANTILE_COLUMNS]
    assert crps == pytest.approx(2 * np.mean(losses), rel=1e-5)
    rows.assign(q50=0).to_csv("filled.csv", index=False)
    with pytest.raises(bench.BenchError, match="quantiles decrease"):
        bench.score("small", "filled.csv", name="mine")


@pytest.mark.slow
def test_a_named_entry_is_reproduced_by_its_command_without_its_file():
    options = {"models": write_model(predict="inputs.current + 0.1"), "horizon": 3, "target": "regression"}
    bench.run("small", **options)
    (original,) = find_results()
    assert bench.run("small", name="Ours, v2", **options)["entry"].item() == "Ours, v2"
    assert [result.id for result in find_results()] == [original.id]
    assert list_mlflow_runs()[0].info.run_name.startswith("Ours, v2 h3")
    with pytest.raises(bench.BenchError, match="--name labels one model"):
        bench.run("small", name="All")
    Path("mine.py").unlink()
    command = get_mean_rows().loc["Ours, v2", "command"].replace("DATA", original.data.location)
    process = run_command(*shlex.split(command)[1:])
    assert process.returncode == 0, process.stderr
    assert "Identical: 1 of 1 result." in process.stdout


@pytest.mark.usefixtures("without_mlflow")
def test_reproducing_a_board_reports_each_result_that_differs(store_entry):
    bench.run("small", models="majority", horizon=3, target="regression")
    store_entry("persistence", 0.5)
    reproduction = bench.reproduce("results")
    assert not reproduction["identical"]
    assert {row["model"]: row["identical"] for row in reproduction["results"]} == {
        "majority": True,
        "persistence": False,
    }
