"""A task with other classes and horizons than the US Drought Monitor's."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import TASK

import bench
from bench import BenchError
from bench.protocol.target import TargetSpec
from bench.report.maps import decode_layer, encode_layer
from bench.report.palettes import USDM_PALETTE, make_class_palette

pytestmark = pytest.mark.usefixtures("without_mlflow")
LABELS = ["wet", "normal", "dry", "arid"]
PROBABILITY_COLUMNS = ["p0", "p1", "p2", "p3"]


@pytest.fixture
def custom_task(simulation):
    Path("data").mkdir()
    shutil.copy(simulation / "soil_data.csv", "data")
    rows = pl.read_parquet(simulation / "timeseries.parquet")
    rows.with_columns(pl.col("score").clip(0, 3)).write_parquet("data/timeseries.parquet")
    settings = f"sampling: weekly\nhorizons: [1, 8]\ntarget: {{labels: {LABELS}}}\n"
    Path("tasks/custom.yaml").write_text(TASK.format(data=Path("data").resolve()) + settings)
    return "custom"


def test_a_submission_and_the_report_use_the_tasks_classes_and_horizons(custom_task):
    bench.export(custom_task, "export", windows=False)
    assert "week8" in pl.read_parquet_schema("export/train_samples.parquet")
    rows = pl.read_csv("export/submission.csv").with_columns(forecast=1, **dict.fromkeys(PROBABILITY_COLUMNS, 0.25))
    rows.with_columns(horizon=2).write_csv("mine.csv")
    with pytest.raises(BenchError, match=r"horizons \(1, 8\)"):
        bench.score(custom_task, "mine.csv", name="mine")
    rows.write_csv("mine.csv")
    assert bench.score(custom_task, "mine.csv", name="mine")["horizon"].tolist() == [1, 8]
    page = bench.write_report().read_text()
    assert all(text in page for text in ("F1 arid", "Reliability for dry or worse", "Series realism, at week 8"))
    assert "US Drought Monitor" not in page


def test_an_outlook_uses_the_tasks_classes_and_horizons(custom_task):
    outlook = bench.forecast(custom_task, model="persistence", out="out")
    assert outlook["horizon"].unique().tolist() == [1, 8]
    assert outlook.filter(regex=r"^p\d").columns.tolist() == PROBABILITY_COLUMNS
    np.testing.assert_allclose(outlook[PROBABILITY_COLUMNS].sum(axis=1), 1, atol=1e-5)
    assert outlook["category"].tolist() == [LABELS[index] for index in outlook["class"]]
    page = Path("out/index.html").read_text()
    assert all(text in page for text in ("a worse class, at week 8", "Change in drought (dry or worse)"))
    assert "US Drought Monitor" not in page


@pytest.mark.parametrize("class_count", [3, 6, 12])
def test_every_class_has_its_own_colour(class_count):
    palette = make_class_palette(TargetSpec(labels=tuple(map(str, range(class_count)))))
    assert len(set(palette.colours)) == class_count
    assert palette.colours[-1].upper() == USDM_PALETTE.colours[-1]
    assert decode_layer(encode_layer(np.arange(class_count))) == list(range(class_count))
