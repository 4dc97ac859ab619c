"""The clients for two NOAA station networks: USCRN and GHCN-Daily."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from bench.core.errors import BenchError
from bench.data.sources.http import MIN_DATE_RANGE, NO_ROWS, Request, Service

# Fields of a daily01 line, counted from 1.
USCRN_FIELDS = {"PRECTOT": 10, "T2M": 9, "T2M_MAX": 6, "T2M_MIN": 7, "TS": 15, "RH2M": 18, "ALLSKY_SFC_SW_DWN": 11}
GHCN_ELEMENTS = {"PRECTOT": "PRCP", "T2M_MAX": "TMAX", "T2M_MIN": "TMIN"}
PROVISIONAL_PERIOD = timedelta(days=60)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Station:
    """A USCRN station's name or a GHCN identifier, with its first_date and last_date years of operation if known."""

    name: str
    opening_year: int | None = None
    closing_year: int | None = None

    def list_years(self, first_date: date, last_date: date) -> range:
        """Return the years from `first_date` to `last_date` in which the station operated."""
        first_year = max(first_date.year, self.opening_year or first_date.year)
        last_year = min(last_date.year, self.closing_year or last_date.year)
        return range(first_year, last_year + 1)


def _parse_uscrn(body: bytes) -> pl.DataFrame:
    lines = [line.split() for line in body.decode().splitlines() if line.strip()]
    if not lines or any(len(fields) != 28 for fields in lines):
        raise ValueError("a daily01 line has 28 fields")
    values = {name: [float(fields[number - 1]) for fields in lines] for name, number in USCRN_FIELDS.items()}
    days = pl.Series("date", [fields[1] for fields in lines]).str.to_date("%Y%m%d")
    return pl.DataFrame(values).select(days, pl.all().replace(-9999.0, None))


def _parse_ghcn(body: bytes) -> pl.DataFrame:
    if not body.strip():  # no such station, or no such days
        return NO_ROWS
    table = pl.read_csv(body, infer_schema=False)

    def mask_failed_values(element: str) -> pl.Expr:
        if element not in table.columns:
            return pl.lit(None, pl.Float64)
        has_failed_check = pl.col(f"{element}_ATTRIBUTES").str.contains(
            r"^[^,]*,\s*[^,\s]"
        )  # measurement,quality,source
        value = pl.col(element).str.strip_chars().replace("", None).cast(pl.Float64)
        return pl.when(has_failed_check).then(None).otherwise(value)

    values = {name: mask_failed_values(element) for name, element in GHCN_ELEMENTS.items()}
    return table.select(date=pl.col("DATE").str.to_date("%Y-%m-%d"), **values)


USCRN = Service(
    name="USCRN",
    url="https://www.ncei.noaa.gov/pub/data/uscrn/products/daily01",
    max_concurrency=4,
    parse=_parse_uscrn,
    provisional_period=PROVISIONAL_PERIOD,
    allows_not_found=True,
)
# Unlike the station files, which hold a century and 12-18 MB each, this service returns a date range.
GHCN = Service(
    name="GHCN",
    url="https://www.ncei.noaa.gov/access/services/data/v1",
    max_concurrency=4,
    parse=_parse_ghcn,
    provisional_period=PROVISIONAL_PERIOD,
    build_date_query=lambda start, end: {"startDate": str(start), "endDate": str(end)},
    allows_not_found=True,
)


def fetch_county_weather(stations: Mapping[int, Station], first_date: date, last_date: date) -> pl.DataFrame:
    """Return USCRN_FIELDS by fips and date. `stations` maps each county's FIPS code to its USCRN station."""
    names = [station.name for station in stations.values()]
    rows = _fetch_station_rows(USCRN, _build_uscrn_requests(list(stations.values()), first_date, last_date))
    if missing_names := set(names) - set(rows["station"]):
        raise BenchError(
            f"USCRN has no file for the station {min(missing_names)}. Try later, or check BENCH_USCRN_URL."
        )
    _warn_of_missing_years(list(stations.values()), rows, first_date, last_date)
    counties = pl.DataFrame({"fips": list(stations), "station": names})
    return rows.join(counties, on="station", maintain_order="left").drop("station")


def fetch_station_weather(stations: Sequence[Station], first_date: date, last_date: date) -> pl.DataFrame:
    """Return precipitation (mm) and temperature extremes (°C) by station and date. Only USCRN names contain "_"."""
    ghcn_requests = _build_ghcn_requests(
        [station for station in stations if "_" not in station.name], first_date, last_date
    )
    uscrn_requests = _build_uscrn_requests(
        [station for station in stations if "_" in station.name], first_date, last_date
    )
    batches = ((GHCN, ghcn_requests), (USCRN, uscrn_requests))
    tables = [_fetch_station_rows(service, requests) for service, requests in batches if requests]
    rows = pl.concat(tables, how="diagonal").select("station", "date", *GHCN_ELEMENTS)
    rows = rows.filter(pl.any_horizontal(pl.col(*GHCN_ELEMENTS).is_not_null()))
    _warn_of_missing_years(stations, rows, first_date, last_date)
    return rows.sort("station", "date")


def _warn_of_missing_years(stations: Sequence[Station], rows: pl.DataFrame, first_date: date, last_date: date) -> None:
    station_years = set(rows.select("station", pl.col("date").dt.year()).unique().rows())
    descriptions = []
    for station in stations:
        # In early January, no station need have a value for the new year.
        years = station.list_years(first_date, last_date - MIN_DATE_RANGE)
        missing_years = [str(year) for year in years if (station.name, year) not in station_years]
        if missing_years:
            descriptions.append(f"{station.name} ({', '.join(missing_years)})")
    if descriptions:
        log.warning("NOAA returned no values for: %s. If that is an outage, fetch again.", "; ".join(descriptions))


def _build_ghcn_requests(stations: Sequence[Station], first_date: date, last_date: date) -> list[tuple[str, Request]]:
    query = {"dataset": "daily-summaries", "dataTypes": ",".join(GHCN_ELEMENTS.values()), "format": "csv"}
    query |= {"units": "metric", "includeAttributes": "true"}
    requests = []
    for station in stations:
        if years := station.list_years(first_date, last_date):
            # The request starts at `first_date`: that costs nothing, and GHCN may have more than the listed years.
            end_date = min(last_date, date(years[-1], 12, 31))
            requests.append((station.name, Request(first_date, end_date, query=query | {"stations": station.name})))
    return requests


def _build_uscrn_requests(stations: Sequence[Station], first_date: date, last_date: date) -> list[tuple[str, Request]]:
    requests = []
    for station in stations:
        for year in station.list_years(first_date, last_date):
            path = f"/{year}/CRND0103-{year}-{station.name}.txt"
            requests.append((station.name, Request(date(year, 1, 1), min(date(year, 12, 31), last_date), path)))
    return requests


def _fetch_station_rows(service: Service, station_requests: Sequence[tuple[str, Request]]) -> pl.DataFrame:
    tables = service.fetch_all([request for _, request in station_requests])
    station_tables = [
        rows.with_columns(station=pl.lit(name))
        for (name, _), rows in zip(station_requests, tables, strict=True)
        if rows.height
    ]
    if not station_tables:
        raise BenchError(
            f"{service.name} has no data for any station. Pass a later --until, try later, "
            f"or set BENCH_{service.name}_URL if the service has moved."
        )
    return pl.concat(station_tables, how="diagonal")
