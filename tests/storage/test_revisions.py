"""Stored results stay complete and current when data, options and files around them change."""

import inspect
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from helpers import find_results, run_command, run_json_command

import bench
from bench import BenchError

pytestmark = pytest.mark.usefixtures("without_mlflow")
ONE_FIT = {"horizon": 1, "target": "regression"}


@pytest.fixture
def edit_data(simulation):
    """Copy the simulation to data/, and return a function that rewrites its table."""
    shutil.copytree(simulation, "data")
    original = pl.read_parquet("data/timeseries.parquet")
    return lambda transform: transform(original).write_parquet("data/timeseries.parquet")


def get_metric_values(**options):
    board = bench.leaderboard(**options).query("horizon == 'mean'")
    assert board["entry"].is_unique
    return dict(zip(board["entry"], board["score"], strict=True))


def scale_until(last_day, column, factor):
    value = pl.col(column)
    return lambda rows: rows.with_columns(pl.when(pl.col("date") <= last_day).then(value * factor).otherwise(value))


@pytest.mark.parametrize("column", ["PRECTOT", "score"])
@pytest.mark.slow
def test_the_result_of_corrected_data_supersedes_the_earlier_one(edit_data, column):
    def run_models():
        rows = bench.run("small", data="data", models="persistence,ridge", settings={"ridge.trials": 1}, **ONE_FIT)
        return dict(zip(rows["entry"], rows["mae"], strict=True))

    original = run_models()
    edit_data(scale_until(date(2005, 6, 30), column, 0.5))
    corrected = run_models()
    assert corrected != original
    assert get_metric_values() == pytest.approx(corrected)
    assert bench.compare("small", "ridge", "persistence")["a_score"].tolist() == pytest.approx(
        [corrected["ridge (trials=1)"]] * 2
    )
    assert len(bench.leaderboard(superseded=True).query("horizon == 'mean'")) == 4
    edit_data(lambda rows: rows)
    assert run_models() == original
    assert get_metric_values() == pytest.approx(original)


def test_rows_after_the_last_target_refit_nothing(edit_data):
    def run_models():
        options = {"data": "data", "models": "climatology", "settings": period, **ONE_FIT}
        return [*bench.run("small", **options)["path"], *bench.backtest("small", years=2005, **options)["path"]]

    period = {"task.periods.test": ["2005-01-01", "2005-12-31"]}
    edit_data(lambda rows: rows.filter(pl.col("date") <= date(2006, 3, 1)))
    paths = run_models()
    edit_data(lambda rows: rows)
    assert run_models() == paths
    edit_data(lambda rows: rows.with_columns(pl.col("T2M") + (pl.col("date") == date(2006, 1, 20))))
    assert [path in paths for path in run_models()] == [True, False]


def test_years_fitted_on_corrected_and_uncorrected_data_are_not_pooled(edit_data):
    bench.backtest("small", data="data", models="climatology", years="2005,2006", **ONE_FIT)
    edit_data(scale_until(date(2002, 1, 1), "PRECTOT", 0.5))
    bench.backtest("small", data="data", models="climatology", years=2006, **ONE_FIT)
    board = bench.leaderboard(years="2005,2006").query("horizon == 'mean'")
    assert board.set_index("entry").loc["climatology", "status"] == "incomplete"


def test_force_keeps_the_files_that_a_user_added_or_edited():
    path = Path(bench.run("small", models="majority", **ONE_FIT)["path"].item())
    (path / "plots").mkdir()
    for name in ("notes.txt", "plots/map.png", "log.txt"):
        (path / name).write_text(name)
    path = Path(bench.run("small", models="majority", force=True, **ONE_FIT)["path"].item())
    contents = [(path / name).read_text() for name in ("notes.txt", "plots/map.png", "log-edited.txt")]
    assert contents == ["notes.txt", "plots/map.png", "log.txt"]


@pytest.mark.slow
def test_a_second_problem_type_does_not_replace_the_first():
    options = {"models": "lightgbm", "horizon": 1, "settings": {"lightgbm.trials": 1, "lightgbm.rounds": 10}}
    path = bench.run("small", target="regression", **options)["path"].item()
    assert bench.run("small", **options)["path"][0] == path
    assert Path(path).exists()


def test_no_test_lasts_until_a_run_requests_the_test_metrics():
    row = bench.run("small", models="majority", test=False, **ONE_FIT).iloc[0]
    for read_results in (bench.leaderboard, bench.forecasts, bench.write_report):
        with pytest.raises(BenchError, match="made with --no-test"):
            read_results()
    assert bench.reproduce(row["path"])["mae"] == [row["val_mae"]] * 2
    bench.run("small", models="persistence", **ONE_FIT)
    assert set(get_metric_values()) == {"persistence"}
    assert "Left out: 1 result made with --no-test" in run_command("leaderboard").stdout
    assert get_metric_values(test=False)["majority"] == pytest.approx(row["val_mae"])
    bench.run("small", models="majority", **ONE_FIT)
    assert set(get_metric_values()) == {"persistence", "majority"}


def test_a_backtest_takes_no_test():
    row = bench.backtest("small", models="majority", years=2005, test=False, **ONE_FIT).iloc[0]
    assert "mae" not in row
    with pytest.raises(BenchError, match="made with --no-test"):
        bench.leaderboard(backtest=True)
    assert get_metric_values(backtest=True, test=False) == {"majority": pytest.approx(row["val_mae"])}


def test_a_local_preset_is_distinguished_from_a_built_in_one():
    Path("configs").mkdir()
    for name in ("persistence", "majority"):
        Path(f"configs/{name}.yaml").write_text("model: climatology")
    with pytest.raises(BenchError, match=r"persistence.yaml would redefine persistence"):
        bench.run("small", models="persistence", **ONE_FIT)
    assert bench.run("small", models="majority", **ONE_FIT)["entry"].item() == "majority (local preset)"


@pytest.mark.parametrize(
    ("directory", "listing", "name"), [("configs", "models", "ridge"), ("tasks", "tasks", "uscrn")]
)
def test_an_unrelated_yaml_file_breaks_no_listing(directory, listing, name):
    Path(directory).mkdir(exist_ok=True)
    Path(directory, "train.yaml").write_text("epochs: 3")
    process = run_command(listing)
    assert (process.returncode, name in process.stdout, "train.yaml" in process.stderr) == (0, True, True)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"format": 2}', b'{"format": 99}'])
def test_an_unreadable_result_is_skipped_and_named(content, caplog):
    bench.run("small", models="persistence,majority", **ONE_FIT)
    path = find_results(model="majority")[0].directory / "result.json"
    path.write_bytes(content)
    assert set(get_metric_values()) == {"persistence"}
    assert str(path) in caplog.text
    if not content:
        assert run_json_command("status")["unreadable"] == [str(path)]


def test_public_signatures_can_be_inspected():
    fitted = bench.fit("small", "persistence", **ONE_FIT)
    functions = [getattr(bench, name) for name in bench.__all__ if name.islower()]
    signatures = [
        inspect.signature(function) for function in (*functions, fitted.predict, fitted.inputs("test").features)
    ]
    assert all(signature.return_annotation is not signature.empty for signature in signatures)
    assert "test: True shows test metrics" in bench.run.__doc__
