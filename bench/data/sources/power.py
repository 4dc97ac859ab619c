"""The client for NASA POWER's daily point data."""

import json
from collections.abc import Mapping
from datetime import date, timedelta

import polars as pl

from bench.data.sources.http import Request, Service

LATITUDE_STEP = 0.5  # of POWER's grid, in degrees
LONGITUDE_STEP = 0.625
POWER_VARIABLES = (
    "PRECTOTCORR,PS,QV2M,T2M,T2MDEW,T2MWET,T2M_MAX,T2M_MIN,T2M_RANGE,TS,"
    "WS10M,WS10M_MAX,WS10M_MIN,WS10M_RANGE,WS50M,WS50M_MAX,WS50M_MIN,WS50M_RANGE"
)


def _parse_response(body: bytes) -> pl.DataFrame:
    series = json.loads(body)["properties"]["parameter"]
    days = sorted(series["T2M_MAX"])
    values = pl.DataFrame({name: [float(daily[day]) for day in days] for name, daily in series.items()})
    return values.select(pl.Series("date", days).str.to_date("%Y%m%d"), pl.all().replace(-999.0, None).cast(pl.Float32))


POWER = Service(
    name="POWER",
    url="https://power.larc.nasa.gov/api/temporal/daily/point",
    max_concurrency=4,
    parse=_parse_response,
    provisional_period=timedelta(days=120),
    build_date_query=lambda start, end: {"start": f"{start:%Y%m%d}", "end": f"{end:%Y%m%d}"},
)


def fetch_point_weather(
    coordinates: Mapping[int, tuple[float, float]], first_date: date, last_date: date
) -> pl.DataFrame:
    """Return POWER_VARIABLES by fips and date, from `first_date` to `last_date` inclusive.

    `coordinates` maps each county's FIPS code to its latitude and longitude in degrees.
    """
    query = {"parameters": POWER_VARIABLES, "community": "SB", "format": "JSON", "time-standard": "LST"}
    # POWER blocks clients that request one grid cell repeatedly.
    cells = {
        county: (round(lat / LATITUDE_STEP) * LATITUDE_STEP, round(lon / LONGITUDE_STEP) * LONGITUDE_STEP)
        for county, (lat, lon) in coordinates.items()
    }
    requests = {
        (lat, lon): Request(first_date, last_date, query=query | {"latitude": f"{lat:.4f}", "longitude": f"{lon:.4f}"})
        for lat, lon in cells.values()
    }
    tables = dict(zip(requests, POWER.fetch_all(list(requests.values())), strict=True))
    return pl.concat((tables[cell].with_columns(fips=county) for county, cell in cells.items()), how="diagonal")
