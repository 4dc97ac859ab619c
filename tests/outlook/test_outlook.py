from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import run_command

import bench
from bench import BenchError
from bench.data.sources.simulate import write_simulation
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
from bench.outlook.issue import make_outlook
from bench.protocol.dataset import Dataset
from bench.report.outlook_page import format_verdict


@pytest.mark.parametrize("model", ["ridge", "lightgbm"])
@pytest.mark.slow
def test_an_outlook_is_the_same_with_or_without_later_data(model):
    write_simulation(Path("."), county_count=32, years=range(2000, 2007))
    rows = pl.read_parquet("timeseries.parquet")
    cutoff = pl.date(2005, 8, 13)
    is_before_start = (pl.col("fips") == 6900) & (pl.col("date") < cutoff)  # a region whose data begin after the cutoff
    is_reporting_gap = (pl.col("fips") == 8900) & pl.col("date").is_between(pl.date(2005, 8, 1), cutoff)
    rows = rows.filter(~is_before_start & ~is_reporting_gap)
    for name, table, as_of in (("long", rows, "2005-08-13"), ("short", rows.filter(pl.col("date") <= cutoff), None)):
        table.write_parquet("timeseries.parquet")
        outlook = bench.forecast("small", model=model, data=".", as_of=as_of, out=name, settings={f"{model}.trials": 1})
    for name in ("outlook.csv", "index.html"):
        assert Path("long", name).read_bytes() == Path("short", name).read_bytes()
    assert len(outlook) == 31 * 6
    assert outlook["issued"][0].date() == date(2005, 8, 11)
    assert outlook["valid"].max().date() == date(2005, 9, 20)
    assert outlook.dropna(subset="stale").groupby("fips")["stale"].first().to_dict() == {
        "08900": "map 14 days late; PRECTOT 11 days late"
    }
    probabilities = outlook[[f"p{index}" for index in range(6)]].to_numpy()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert not np.signbit(probabilities).any()
    np.testing.assert_allclose(
        outlook["chance_worse"],
        [row[round(current) + 1 :].sum() for row, current in zip(probabilities, outlook["current"], strict=True)],
        atol=1e-5,
    )


@pytest.mark.parametrize("last_date", [date(2005, 8, 9), date(2005, 8, 10)])
def test_data_that_end_before_publication_use_their_newest_observation(simulation, last_date):
    rows = pl.read_parquet(simulation / "timeseries.parquet").filter(pl.col("date") <= last_date)
    rows.write_parquet("timeseries.parquet")
    outlook = bench.forecast("small", model="persistence", data=".", out="out").query("horizon == 1")
    newest = rows.filter(date=date(2005, 8, 9)).sort("fips")["score"]
    np.testing.assert_allclose(outlook["current"], newest, atol=1e-5)
    assert outlook["issued"][0].date() == last_date
    assert outlook["valid"][0].date() == date(2005, 8, 16)
    with pytest.raises(BenchError, match=f"The data end on {last_date}"):
        bench.forecast("small", model="persistence", data=".", out="out", as_of="2006-01-01")


def test_a_region_whose_station_stopped_is_flagged(simulation):
    rows = pl.read_parquet(simulation / "timeseries.parquet")
    static = pl.read_csv(simulation / "soil_data.csv").with_columns(lat=40.0, lon=-120.0 + 2.0 * pl.int_range(pl.len()))
    static = static.head(4)
    rows = rows.join(static, on="fips", how="semi")
    station = pl.format("S{}", "fips").alias("station")
    has_stopped = (pl.col("fips") == static["fips"][0]) & (pl.col("date") > date(2005, 7, 1))
    precipitation = pl.when(~has_stopped).then("PRECTOT")
    rows.select(station, "date", precipitation, "T2M_MAX", "T2M_MIN").write_parquet("station_weather.parquet")
    rows.drop_nulls("score").select("fips", "date", "score").write_parquet("score_timeseries.parquet")
    static.select(station, "lat", "lon").write_csv("stations.csv")
    static.write_csv("soil_data.csv")
    options = {"model": "persistence", "data": ".", "out": "out"}
    assert bench.forecast("droughted-stations", as_of="2005-06-30", **options)["stale"].isna().all()
    flagged = (
        bench.forecast("droughted-stations", as_of="2005-08-13", **options).query("horizon == 1").dropna(subset="stale")
    )
    expected = "PRECTOT from 170 km away (0 km in training)"
    assert flagged["stale"].tolist() == [expected]
    assert int(flagged["fips"].item()) == static["fips"][0]
    assert expected in Path("out/index.html").read_text()


@pytest.mark.parametrize("outdated", ["observation", "weather"])
@pytest.mark.slow
def test_observations_weeks_older_than_as_of_give_a_warning(simulation, outdated):
    rows = pl.read_parquet(simulation / "timeseries.parquet")
    columns = pl.col("score") if outdated == "observation" else pl.exclude("fips", "date", "score")
    rows.with_columns(pl.when(pl.col("date") <= date(2005, 7, 5)).then(columns)).write_parquet("timeseries.parquet")
    process = run_command(
        "forecast", "small", "--model", "persistence", "--data", ".", "--as-of", "2005-08-13", "--out", "out"
    )
    assert f"newest {outdated} in this outlook is from 2005-07-05, 39 days before 2005-08-13" in process.stderr


def test_all_tied_regions_are_listed_and_negative_skill_is_reported():
    write_simulation(Path("."), county_count=160, years=range(2000, 2004))
    rows = pl.read_parquet("timeseries.parquet")
    rows.with_columns(pl.col("score") * (pl.col("date") < pl.date(2003, 12, 1))).write_parquet("timeseries.parquet")
    bench.forecast("small", model="majority", data=".", out="out")
    page = Path("out/index.html").read_text()
    assert all(text in page for text in ("All 160 are listed", "53919, WA", "It was worse than persistence"))


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ((0.05, 0.01, 0.09), "better than persistence (skill +5.0%"),
        ((0.05, -0.01, 0.11), "better than persistence, though not significantly"),
        ((-0.05, -0.11, 0.01), "worse than persistence, though not significantly"),
        ((0, 0, 0), "no better"),
    ],
)
def test_the_verdict_follows_the_skill(estimate, expected):
    assert expected in format_verdict(dict(zip(("skill", "skill_low", "skill_high"), estimate, strict=True)))


@pytest.mark.slow
def test_states_of_real_data_are_named_and_no_possible_change_has_zero_probability(shared):
    options = {"data": shared / "data/national", "states": "OR", "as_of": "2020-08-15"}
    bench.forecast("droughted-history", model="ridge", out="out", **options)
    rows = pl.read_csv("out/outlook.csv")
    assert rows.filter(fips=41039)["county", "state", "data"].unique().rows() == [("Lane", "OR", "real")]
    assert rows.filter(pl.col("current") < 4.5)["chance_worse"].min() > 0
    assert "Drought outlook for Oregon, issued 2020-08-13" in Path("out/index.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ridge", "persistence", "climatology"])
def test_probabilities_are_calibrated_in_the_test_period(shared, model):
    grid = make_grid("droughted-history", models=model)
    dataset = Dataset.load(grid.load_task("droughted-history"), shared / "data/national")
    bins = make_outlook(dataset, resolve_specs(grid)[0], None, 0).reliability.filter(pl.col("sample_count") >= 500)
    assert bins.height > 12
    assert (bins["forecast_probability"] - bins["observed_frequency"]).abs().max() <= 0.1
