"""Interpolation of station weather, and alignment of covariates."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import make_inputs, run_command
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import haversine_distances

import bench
from bench import BenchError
from bench.data.builders.interpolation import InverseDistanceInterpolator
from bench.data.dates import to_date, to_day
from bench.protocol.dataset import Dataset
from bench.protocol.drafting import draft_task
from bench.protocol.folds import make_fold
from bench.protocol.task import load_task


@given(st.integers(0, 1000), st.integers(1, 30), st.sampled_from([150, 500]))
def test_interpolation_matches_a_naive_implementation(seed, station_count, reach_km):
    random = np.random.default_rng(seed)
    stations, regions = (random.uniform([35, -100], [40, -94], (size, 2)) for size in (station_count, 6))
    shape = (station_count, 140)
    values = np.where(random.random(shape) < 0.4, np.nan, random.exponential(5, shape)).astype("f4")
    values[: station_count // 2, :128] = np.nan
    distances_km = 6371 * haversine_distances(np.radians(regions), np.radians(stations))
    actual = InverseDistanceInterpolator(stations, regions, reach_km).interpolate_values(values)
    for region, day in zip(random.integers(6, size=30), random.integers(100, 140, 30), strict=True):
        is_usable = (distances_km[region] < reach_km) & ~np.isnan(values[:, day])
        neighbors = [index for index in np.argsort(distances_km[region]) if is_usable[index]][:8]
        expected = (
            np.average(values[neighbors, day], weights=distances_km[region, neighbors] ** -2) if neighbors else np.nan
        )
        if np.abs(distances_km[region] - reach_km).min() > 0.5:  # the interpolator uses chord distances
            assert actual[region, day] == pytest.approx(expected, rel=2e-3, nan_ok=True)


@pytest.mark.parametrize("missing_days", [slice(0, 400), slice(400, None), slice(400, 403)])
def test_temperature_does_not_jump_when_a_mountain_station_opens_closes_or_pauses(missing_days):
    stations = np.array([[40, -105.05], [40.5, -104], [39.5, -104]])
    weather = 15 * np.sin(np.arange(800) / 58)
    values = np.float32(weather + np.array([-12, 0, 1])[:, None])
    values[0, missing_days] = np.nan
    interpolator = InverseDistanceInterpolator(stations, np.array([[40, -105.0]]), 500)
    assert np.ptp(interpolator.interpolate_values(values) - weather) > 10
    assert np.ptp(interpolator.interpolate_with_offsets(values) - weather) < 0.01


@pytest.fixture
def tables(simulation):
    """The simulation's weather as that of stations, one at each county's centre."""
    rows = pl.read_parquet(simulation / "timeseries.parquet")
    soil = pl.read_csv(simulation / "soil_data.csv")
    station = pl.format("S{}", "fips").alias("station")
    return {
        "observations": rows.drop_nulls("score").select("fips", "date", "score"),
        "soil_data": soil,
        "weather": rows.select(station, "date", "PRECTOT", "T2M_MAX", "T2M_MIN"),
        "sites": soil.select(station, "lat", "lon"),
    }


def draft_dataset(tables, **delays):
    directory = Path(f"data{len(list(Path().glob('data*')))}")
    directory.mkdir()
    for name, table in tables.items():
        table.write_parquet(directory / f"{name}.parquet")
    Path("tasks/c.yaml").unlink(missing_ok=True)
    draft_task(
        "c", directory, Path("tasks/c.yaml"), {}, {}, (), {f"{name}.parquet": delay for name, delay in delays.items()}
    )
    return Dataset.load(load_task("c"))


def test_coordinates_may_be_in_a_table_in_the_rows_or_be_all_that_names_a_point(tables):
    panel = draft_dataset(tables).panel
    station_rows = tables["weather"].filter(station=f"S{int(panel.region_ids[0])}")
    assert panel.variables == ["PRECTOT", "T2M", "T2M_MAX", "T2M_MIN"]
    np.testing.assert_allclose(panel.get_layer("PRECTOT")[0], station_rows["PRECTOT"], atol=0.05)
    np.testing.assert_allclose(
        panel.get_layer("T2M")[0], (station_rows["T2M_MAX"] + station_rows["T2M_MIN"]) / 2, atol=0.05
    )
    output = run_command("data", "prepare", "c").stdout
    assert all(text in output for text in ("2000: 24", "median of 0 km"))
    rows = tables["weather"].join(tables.pop("sites"), on="station").rename({"lat": "LATITUDE", "lon": "LONGITUDE"})
    for weather in (rows, rows.drop("station")):
        np.testing.assert_allclose(draft_dataset(tables | {"weather": weather}).panel.weather, panel.weather, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "transform", "message"),
    [
        ("sites", lambda table: table[1:], "has no coordinates"),
        ("sites", lambda table: table.rename({"lat": "lon", "lon": "lat"}), "need coordinates|not degrees"),
        ("sites", lambda table: table.with_columns(-pl.col("lon")), "no station is within 500 km"),
        ("soil_data", lambda table: table.drop("lat"), "the regions need lat and lon"),
    ],
)
def test_invalid_coordinates_raise_a_specific_error(tables, name, transform, message):
    with pytest.raises(BenchError, match=message):
        draft_dataset(tables | {name: transform(tables[name])})


def test_a_covariate_is_unknown_until_its_delay_has_passed_and_holds_until_it_is_stale(tables):
    months = pl.DataFrame({"date": ["2001-01", "2001-02", "2001-03", "2002-01"], "ONI": [1.0, 2, 3, 4]})
    weekly = pl.DataFrame({"fips": 6900, "date": [date(1999, 12, 20), date(1999, 12, 27)], "NDVI": [0.1, 0.2]})
    panel = draft_dataset(tables | {"enso": months, "green": weekly}, enso="5d", green="1w").panel
    days = ["2001-02-04", "2001-02-05", "2001-03-04", "2001-03-05", "2001-07-06", "2001-07-07", "2002-02-05"]
    actual = panel.get_layer("ONI")[:, [to_day(date.fromisoformat(day)) - panel.first_day for day in days]]
    np.testing.assert_array_equal(actual, [[np.nan, 1, 1, 2, 3, np.nan, 4]] * 24)
    np.testing.assert_allclose(panel.get_layer("NDVI")[0, [0, 1, 2, 22, 23]], [0.1, 0.1, 0.2, 0.2, np.nan])
    assert np.isnan(panel.get_layer("NDVI")[1:]).all()
    with pytest.raises(BenchError, match=r"covariates.*delay: this key is required"):
        load_task("c", {"source.covariates": {"enso.parquet": None}})


def test_a_leaking_covariate_is_rejected_without_a_delay_and_uninformative_with_a_long_delay(tables):
    future_change = tables["observations"].select(
        "fips", "date", HINT=(pl.col("score").shift(-2) - pl.col("score")).over("fips")
    )
    with pytest.raises(BenchError, match=r"target leakage: column 'HINT'.*Lengthen its delay"):
        draft_dataset(tables | {"hint": future_change}, hint="0d")
    noise = np.random.default_rng(0).normal(0, future_change["HINT"].std(), len(future_change))
    skills = []
    for covariate_table, delay in ((future_change.with_columns(pl.col("HINT") + noise), "0d"), (future_change, "120d")):
        draft_dataset(tables | {"hint": covariate_table}, hint=delay)
        fitted = bench.fit("c", "ridge", horizon=2)
        rows = fitted.predict("validation")
        squared_errors = [((rows[name] - rows["target"]) ** 2).sum() for name in ("forecast", "current")]
        skills.append(1 - squared_errors[0] / squared_errors[1])
    assert "HINT" in fitted.inputs("test").channels
    assert skills[0] > skills[1] + 0.2


def test_station_and_covariate_inputs_do_not_depend_on_later_rows(tables):
    vegetation = tables["observations"].select("fips", "date", NDVI=pl.col("score").sin())
    weather = tables["weather"].filter((pl.col("station") != "S6900") | (pl.col("date").dt.year() > 2003))
    tables |= {"green": vegetation, "weather": weather.sample(fraction=0.9, seed=0)}
    issue_day = draft_dataset(tables, green="10d").samples["test"].issue_days[5]

    def compute_inputs(cutoff_date):
        is_later = pl.col("date") > cutoff_date
        modified_tables = {
            "weather": tables["weather"].filter(~is_later | (pl.col("station") != "S8900")),
            "green": vegetation.with_columns(pl.col("NDVI") + (pl.col("date") > cutoff_date - timedelta(10))),
        }
        modified_tables["weather"] = modified_tables["weather"].with_columns(pl.col("PRECTOT", "T2M_MAX") + is_later)
        fold = make_fold(draft_dataset(tables | modified_tables, green="10d"))
        test = fold.scored_samples["test"]
        (test_inputs,) = make_inputs(fold, [test[test.issue_days == issue_day]], ("history", "neighbours"))
        return test_inputs.windows(), test_inputs.features()

    original, modified_after_issue, modified_before_issue = (
        compute_inputs(to_date(issue_day + shift)) for shift in (9999, 0, -7)
    )
    np.testing.assert_array_equal(original[0], modified_after_issue[0])
    assert original[1].equals(modified_after_issue[1])
    assert (original[1]["NDVI_level"] != modified_before_issue[1]["NDVI_level"]).all()


@pytest.mark.slow
def test_the_station_task_has_droughteds_samples_and_is_real(shared):
    summary = bench.prepare("droughted-stations", data=shared / "data/stations")
    assert (summary["label"], list(summary["samples"].values())) == ("", [103_390, 8_748, 8_768])
    assert [summary["stations"]["per_year"][year] for year in ("2000", "2011", "2020")] == [208, 415, 340]
