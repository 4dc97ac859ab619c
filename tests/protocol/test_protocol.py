"""Task files, sampling and the splits by sample and by time."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import compute_metrics, make_clean_rows, run_command, to_csv

import bench
from bench import BenchError
from bench.data.dates import get_weekday, to_day
from bench.features.windows import extract_windows, list_channel_names
from bench.plugins.conformance import make_check_dataset
from bench.protocol.dataset import Dataset
from bench.protocol.drafting import draft_task
from bench.protocol.folds import make_fold
from bench.protocol.samples import get_current_values, get_last_target_day, get_observed_series, get_observed_values
from bench.protocol.task import derive_periods, load_task


@pytest.mark.parametrize(
    ("data_name", "sampling", "task_name", "provenance"),
    [
        ("national", "reference", "droughted-history", ""),
        ("national", "weekly", "droughted-weekly", "custom"),
        ("uscrn", "weekly", "uscrn", ""),
    ],
)
def test_persistence_matches_the_expected_figures(shared, data_name, sampling, task_name, provenance):
    dataset = Dataset.load(load_task(task_name), shared / "data" / data_name)
    assert (dataset.sample_counts, dataset.provenance) == (dataset.task.expect.samples, provenance)
    expected = pl.read_csv(shared / "expected/persistence.csv").filter(data=data_name, sampling=sampling).to_dicts()
    assert len(expected) == 12
    for row in expected:
        samples = dataset.samples[row["period"]]
        current = get_current_values(dataset.panel, samples)
        metric_values = compute_metrics(get_observed_values(dataset.panel, samples, row["horizon"]), current, current)
        for name in ("n", "mae", "rmse", "f1_macro"):
            assert metric_values[name] == pytest.approx(row[name], abs=1e-4)


def test_windows_match_the_authors_loader(shared):
    dataset = Dataset.load(load_task("droughted"), shared / "data/droughted/oregon")
    panel = dataset.panel
    samples = dataset.samples["test"]
    windows = extract_windows(panel, samples, np.tile(np.float32([0, 1]), (18, 1)))
    by_name = dict(zip(list_channel_names(panel), windows.transpose(2, 0, 1), strict=True))
    expected = pl.read_csv(shared / "expected/oregon_test_windows.csv", try_parse_dates=True)
    past_target = by_name["score"]
    actual_columns = [
        np.array(panel.region_ids, int)[samples.region_indexes],
        samples.issue_days,
        by_name["PRECTOT"].sum(axis=1),
        by_name["T2M"][:, -1],
        past_target[:, 0],
        past_target[:, -1],
        past_target.mean(axis=1),
        by_name["season_sin"][:, -1],
        by_name["season_cos"][:, -1],
        get_observed_series(panel, samples, dataset.task.horizon_count),
    ]
    np.testing.assert_allclose(np.column_stack(actual_columns), expected.cast(pl.Float64), atol=1e-3, rtol=0)


def test_states_filter_after_the_offsets_are_drawn():
    task = load_task("small", {"sampling": "reference"})
    unfiltered = Dataset.load(task)
    oregon = Dataset.load(task, states=["or"])
    is_in_oregon = np.array([region_id.startswith("41") for region_id in unfiltered.panel.region_ids])
    samples = unfiltered.samples["test"]
    assert oregon.samples["test"].compute_digest() == samples[is_in_oregon[samples.region_indexes]].compute_digest()
    assert (unfiltered.provenance, oregon.provenance) == ("simulated", "simulated, custom")


def test_a_missing_observation_drops_the_seven_samples_that_need_it():
    dataset = make_check_dataset()
    dataset.panel.observations[5, dataset.panel.get_week_index(to_day(date(2002, 6, 1)))] = np.nan
    assert Dataset.from_panel(dataset.task, dataset.panel).dropped_counts == {"train": 7, "validation": 0, "test": 0}
    assert set(get_weekday(dataset.samples["test"].issue_days)) == {3}


def to_pair_set(samples):
    return set(zip(samples.region_indexes.tolist(), samples.issue_days.tolist(), strict=True))


def test_the_random_split_depends_on_the_seed_alone():
    dataset = Dataset.load(load_task("small"))
    fold = make_fold(dataset, "60-40", 1)
    fit_pairs = to_pair_set(fold.fit_samples)
    assert fit_pairs == to_pair_set(fold.select_fit_samples(1, 10**6, dense=True))
    assert fit_pairs != to_pair_set(make_fold(dataset, "60-40", 2).fit_samples)
    assert fit_pairs ^ to_pair_set(fold.tuning_samples) == to_pair_set(dataset.samples["train"])
    assert len(fold.fit_samples) == round(0.6 * dataset.sample_counts["train"])
    assert to_pair_set(fold.select_fit_samples(1, 50, dense=False)) < fit_pairs


@pytest.mark.parametrize("split", ["fixed", "60-40-time"])
def test_dense_samples_have_no_target_after_the_cutoff(split):
    dataset = Dataset.load(load_task("small", {"sampling": "reference"}))
    fold = make_fold(dataset, split)
    fit_samples = fold.select_fit_samples(0, 1500, dense=True)
    cutoff_day = to_day(date(2003, 12, 31) if split == "fixed" else date(2002, 10, 19))
    assert len(to_pair_set(fit_samples)) == len(fit_samples) > 5 * len(fold.fit_samples)
    last_target_day = get_last_target_day(dataset.panel, fit_samples.issue_days, dataset.task.horizon_count).max()
    assert cutoff_day - 7 < last_target_day <= cutoff_day < fold.tuning_samples.issue_days.min()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samplng: weekly", "Did you mean 'sampling'"),
        ("description: [1, 2, 3, 4, 5, 6, 7]", r"description: .* string, not .1, 2, 3, 4, 5, 6, \.{3}"),
        ("scaling: {weather: robst}", "scaling.weather: Input should be 'robust'"),
        ("periods: {}", "line 7: 'periods' is given twice"),
        ("horizons: [", "line 7"),
        ("name: ../up", "is not a valid directory name"),
    ],
)
def test_an_error_in_a_task_file_is_named(text, message):
    path = Path("tasks/small.yaml")
    path.write_text(path.read_text() + text)
    with pytest.raises(BenchError, match=message):
        load_task("small")


def test_a_suffix_in_capitals_and_an_empty_description_are_accepted():
    Path("tasks/other.YAML").write_text("description:" + Path("tasks/small.yaml").read_text())
    assert (load_task("other").description, load_task("tasks/other.YAML").name) == ("", "other")


def test_a_task_is_drafted_for_own_tables_and_runs(without_mlflow):
    rows = make_clean_rows(["Upper Tana", "=Athi"], 1500)
    Path("mine").mkdir()
    Path("mine/rain [mm].csv").write_text(
        to_csv([["District", "Day", "Rain", "Temp"], *(row[:4] for row in rows[1:])], ";")
    )
    Path("mine/maps.tsv").write_text(
        to_csv([["District", "Day", "Level"], *([*row[:2], row[4]] for row in rows[1:] if row[4])], "\t")
    )
    process = run_command("tasks", "new", "kenya", "--data", "mine", "--column", "score=Level")
    assert process.returncode == 0, process.stderr
    assert bench.prepare("kenya")["variables"] == ["RAIN", "TEMP"]
    assert bench.run("kenya", models="climatology", horizon=1)["status"].tolist() == ["ok", "ok"]
    assert bench.write_report(out="report").exists()
    with pytest.raises(BenchError, match="exists"):
        draft_task("kenya", Path("mine"), Path("tasks/kenya.yaml"), {}, {}, ())


def test_a_stored_task_finds_the_panel_that_its_run_built():
    task = load_task("small")
    stored = type(task).model_validate_json(task.model_dump_json())
    assert Dataset.load(stored).panel.cache_directory == Dataset.load(task).panel.cache_directory


@pytest.mark.parametrize(
    ("first_date", "last_date", "validation_start", "test_start"),
    [
        (date(2000, 1, 1), date(2020, 12, 31), date(2017, 1, 1), date(2019, 1, 1)),
        (date(2000, 1, 1), date(2005, 12, 31), date(2004, 1, 1), date(2005, 1, 1)),
        (date(2001, 1, 1), date(2002, 5, 15), date(2001, 10, 28), date(2002, 2, 5)),
    ],
)
def test_derived_periods_partition_the_date_range(first_date, last_date, validation_start, test_start):
    periods = derive_periods(to_day(first_date), to_day(last_date))
    assert periods.train == (first_date, validation_start - timedelta(1))
    assert periods.validation == (validation_start, test_start - timedelta(1))
    assert periods.test == (test_start, last_date)
