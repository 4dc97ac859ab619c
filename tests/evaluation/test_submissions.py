from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bench
from bench import BenchError

pytestmark = pytest.mark.usefixtures("without_mlflow")


@pytest.fixture
def submission():
    """Persistence, made from the export alone."""
    bench.export("small", "export", windows=False)
    template = pl.read_csv("export/submission.csv", try_parse_dates=True)
    samples = pl.read_parquet("export/test_samples.parquet").cast({"fips": pl.Int64})
    return (
        template.drop("forecast")
        .join(samples, on=["fips", "issued"], maintain_order="left")
        .rename({"current": "forecast"})
    )


def test_an_export_is_aligned_and_contains_no_test_target():
    bench.export("small", "export")
    samples, features = (pl.read_parquet(f"export/test_{name}.parquet") for name in ("samples", "features"))
    assert samples.columns == ["fips", "issued", "current"]
    np.testing.assert_allclose(np.load("export/test_windows.npy")[:, -3, -3], samples["current"], atol=1e-5)
    assert features["score"].equals(samples["current"])
    assert "week6" in pl.read_parquet_schema("export/train_samples.parquet")
    assert "earlier samples' targets" in Path("export/README.txt").read_text()
    Path("export/submission.csv").write_text("my work")
    with pytest.raises(BenchError, match="Move it"):
        bench.export("small", "export")


def test_a_persistence_submission_scores_exactly_as_the_model(submission):
    built_in = bench.run("small", models="persistence", target="regression")
    shuffled = submission.sample(fraction=1, shuffle=True, seed=0)
    shuffled.write_parquet("mine.parquet")
    shuffled.rename(str.upper).write_csv("mine.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    metrics = ["horizon", "n", "mae", "rmse", "f1_macro", "mae_skill"]
    for file in ("mine.parquet", "mine.csv"):
        assert bench.score("small", file, name="mine")[metrics].equals(built_in[metrics])
    assert set(bench.leaderboard()["entry"]) == {"persistence", "mine (unverified)"}


def test_files_for_different_horizons_combine_and_a_new_file_replaces_only_its_horizon(submission):
    for horizon, shift in ((1, 0.5), (2, 0), (1, 0)):
        submission.filter(horizon=horizon).with_columns(pl.col("forecast") + shift).write_csv("mine.csv")
        bench.score("small", "mine.csv", name="mine")
    assert bench.leaderboard()[["horizon", "skill"]].values.tolist() == [[1, 0], [2, 0], ["mean", 0]]


def test_a_perfect_submission_is_never_the_leader(submission):
    bench.run("small", models="climatology", horizon=1, target="regression")
    (result_directory,) = Path("results/small").iterdir()
    observed = pl.read_parquet(result_directory / "forecasts.parquet").filter(part="test")["target"]
    probabilities = pl.DataFrame(
        np.eye(6)[np.round(observed.to_numpy()).astype(int)], [f"p{index}" for index in range(6)], orient="row"
    )
    submission.filter(horizon=1).with_columns(forecast=observed).hstack(probabilities).write_csv("mine.csv")
    assert bench.score("small", "mine.csv", name="oracle")["mae"].item() == 0
    board = bench.leaderboard()
    assert set(board.loc[board["leader"], "entry"]) == {"climatology"}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda rows: rows[1:], "fips 06900, issued 2005-01-06, horizon 1: this row is missing"),
        (lambda rows: pl.concat([rows[:4], rows[2:]]), "row 6: .*duplicate"),
        (lambda rows: rows.with_columns(pl.col("fips").replace(6901, 7)), "row 100: fips 7, .*not a test sample"),
        (lambda rows: rows.with_columns(forecast=rows["forecast"].scatter(3, np.nan)), "row 5: .*not finite"),
        (lambda rows: rows.with_columns(forecast=rows["forecast"].scatter(3, np.inf)), "row 5: forecast is infinite"),
        (lambda rows: rows.with_columns(pl.col("forecast") * 100), "outside the target's range, 0 to 5"),
        (lambda rows: rows.with_columns(forecast=rows["forecast"].scatter(3, -99)), "row 5: .*a missing-value code"),
        (lambda rows: rows.with_columns(pl.col("horizon") * 2), r"not one of the task's horizons \(1, 2, 3, 4, 5, 6\)"),
        (lambda rows: rows.with_columns(**{f"p{index}": 0.5 for index in range(6)}), "row 2: .*sum to 1"),
    ],
)
def test_the_first_invalid_row_is_named(submission, corrupt, message):
    corrupt(submission).write_csv("mine.csv")
    with pytest.raises(BenchError, match=message):
        bench.score("small", "mine.csv", name="mine")
    assert not Path("results").exists()
