"""The client for the county statistics of the US Drought Monitor (USDM)."""

import tempfile
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from bench.core.errors import BenchError
from bench.data.readers.usdm import open_dated_table
from bench.data.sources.http import MIN_DATE_RANGE, Request, Service

YEARS_PER_REQUEST = 3
# A county that USDM no longer lists takes the drought levels of the county that surrounds it.
SUCCESSOR_COUNTIES = {51515: 51019}


def _parse_response(body: bytes) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / ("response.json" if body.lstrip().startswith(b"[") else "response.csv")
        path.write_bytes(body)
        rows = pl.concat(open_dated_table(path, {}).read_batches(["fips", "date"], ["score"]))
    parsed_date = pl.col("date").str.replace_all("-", "").str.head(8).str.to_date("%Y%m%d")
    return rows.select(pl.col("fips").cast(pl.Int32), parsed_date, "score")


def _format_us_date(value: date) -> str:
    return f"{value.month}/{value.day}/{value.year}"


USDM = Service(
    name="USDM",
    url="https://usdmdataservices.unl.edu/api/CountyStatistics/GetDroughtSeverityStatisticsByAreaPercent",
    max_concurrency=2,
    parse=_parse_response,
    provisional_period=timedelta(days=30),
    build_date_query=lambda start, end: {"startdate": _format_us_date(start), "enddate": _format_us_date(end)},
)


def fetch_drought_levels(
    counties: Sequence[int], areas: Sequence[str], first_date: date, last_date: date
) -> pl.DataFrame:
    """Return the weekly drought levels from `first_date` to `last_date`, in the columns fips, date and score.

    Args:
        counties: The FIPS codes to return.
        areas: What to request: five-digit county codes, or state abbreviations. They must cover `counties`.
        first_date: The first date, inclusive.
        last_date: The last date, inclusive.
    """
    # Start dates are cache keys, so they do not depend on `last_date`. No range is shorter than MIN_DATE_RANGE.
    years = range(first_date.year + YEARS_PER_REQUEST, (last_date - MIN_DATE_RANGE).year + 1, YEARS_PER_REQUEST)
    start_dates = [first_date, *(date(year, 1, 1) for year in years)]
    end_dates = [*(date(year - 1, 12, 31) for year in years), last_date]
    requests = [
        Request(start_date, end_date, query={"aoi": area, "statisticsType": "2"})
        for start_date, end_date in zip(start_dates, end_dates, strict=True)
        for area in areas
    ]
    levels = pl.concat(USDM.fetch_all(requests), how="diagonal")
    listed_codes = [SUCCESSOR_COUNTIES.get(county, county) for county in counties]
    code_table = pl.DataFrame({"county": counties, "fips": listed_codes}).cast(pl.Int32)
    missing_counties = code_table.join(levels, on="fips", how="anti")["county"].to_list()
    if missing_counties:
        raise BenchError(f"USDM has no data for county {missing_counties[0]}. Remove it from the static table.")
    levels = code_table.join(levels, on="fips").select(pl.col("county").alias("fips"), "date", "score")
    return levels.unique(["fips", "date"]).sort("fips", "date")
