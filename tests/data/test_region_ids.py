"""Region identifiers are text, and are US counties only where the task says so."""

from pathlib import Path

import polars as pl
import pytest

import bench
from bench import BenchError

pytestmark = pytest.mark.usefixtures("without_mlflow")
SINGLE_FIT_OPTIONS = {"models": "persistence", "horizon": 1, "target": "regression"}
OTHER_SCHEME = {"task.source.region_scheme": "other"}


@pytest.fixture
def write_data(simulation):
    """Return a function that writes three simulated regions under new identifiers."""

    def write(target_ids, weather_ids):
        rows = pl.read_parquet(simulation / "timeseries.parquet")
        original_ids = rows["fips"].unique().sort()[:3]
        rows = rows.filter(pl.col("fips").is_in(original_ids.implode()))
        Path("data").mkdir()
        for name, ids in (("score", target_ids), ("PRECTOT", weather_ids)):
            table = rows.select(pl.col("fips").replace_strict(original_ids, ids), "date", name).drop_nulls()
            table.write_csv(f"data/{name}_timeseries.csv")
        return "data"

    return write


def test_county_codes_have_five_digits_in_every_output(write_data):
    data = write_data(["1001", "1003", "41003"], ["01001", "1003.0", "41003"])
    expected = {"01001", "01003", "41003"}
    bench.run("small", data=data, **SINGLE_FIT_OPTIONS)
    assert set(bench.forecasts()["region"]) == expected
    bench.export("small", "export", data=data, windows=False)
    assert set(pl.read_csv("export/submission.csv", infer_schema=False)["fips"]) == expected
    bench.forecast("small", data=data, model="persistence", out="outlook")
    outlook = pl.read_csv("outlook/outlook.csv", infer_schema=False)
    assert outlook["fips", "county", "state"].row(0) == ("01001", "Autauga", "AL")


def test_other_codes_keep_their_zeros_and_get_no_county_names(write_data):
    data = write_data(["001001", "001003", "041003"], ["1001", "1003", "41003"])
    outlook = bench.forecast("small", data=data, model="persistence", out="outlook", settings=OTHER_SCHEME)
    assert set(outlook["fips"]) == {"001001", "001003", "041003"}
    assert outlook[["county", "state"]].isna().all(axis=None)
    with pytest.raises(BenchError, match="region_scheme: us-counties"):
        bench.run("small", data=data, states="AL", settings=OTHER_SCHEME, **SINGLE_FIT_OPTIONS)


def test_an_invalid_fips_code_is_rejected_under_the_county_scheme(write_data):
    ids = ["1001", "1003", "17060101"]
    with pytest.raises(BenchError, match="'17060101' is not a US county"):
        bench.run("small", data=write_data(ids, ids), **SINGLE_FIT_OPTIONS)


def test_codes_that_differ_only_in_leading_zeros_are_not_merged(write_data):
    ids = ["01", "001", "2"]
    with pytest.raises(BenchError, match="leading zeros"):
        bench.run("small", data=write_data(ids, ids), settings=OTHER_SCHEME, **SINGLE_FIT_OPTIONS)
