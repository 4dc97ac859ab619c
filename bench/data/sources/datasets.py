"""The data sets that `bench data fetch` builds."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import polars as pl

from bench.core.errors import BenchError, require_choice
from bench.core.files import lock_cache
from bench.core.output_directories import append_states, stage_output_directory
from bench.data.readers.discovery import list_files
from bench.data.readers.key_encoding import normalize_region_id
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.regions import STATE_CODES, get_state
from bench.data.sources.kaggle import download_static_table
from bench.data.sources.noaa import Station, fetch_county_weather, fetch_station_weather
from bench.data.sources.power import fetch_point_weather
from bench.data.sources.usdm import fetch_drought_levels

FIRST_USDM_DATE = date(2000, 1, 1)
LAST_DROUGHTED_DATE = date(2020, 12, 31)
FIRST_USCRN_DATE = date(2006, 1, 1)
# Per county, its most complete station with at least 90% of the precipitation days of 2008-2020.
USCRN_COUNTIES = Path(__file__).with_name("uscrn_counties.csv")
STATION_LIST = Path(__file__).with_name("stations.csv")
# This county is in DroughtED's static table only. With it, the reference windows would differ.
COUNTY_WITHOUT_SERIES = 56045
WEATHER_FILE = "weather_timeseries.parquet"
DROUGHT_LEVEL_FILE = "usdm_timeseries.parquet"
STATIC_FILE = "soil_data.parquet"
STATION_FILES = ("station_weather.parquet", "stations.csv", "score_timeseries.parquet", STATIC_FILE)


def fetch_uscrn(output_directory: Path, static_path: Path | None = None) -> None:
    """Write the `uscrn` data set: one station per county. The static table defaults to Kaggle's."""
    listed_stations = _read_stations()
    stations = {county: listed_stations.get(name, Station(name)) for county, name in pl.read_csv(USCRN_COUNTIES).rows()}
    with _stage_dataset(output_directory, "uscrn") as staging_directory:
        counties = _read_static_table(static_path).filter(pl.col("fips").is_in(list(stations)))
        missing_counties = set(stations) - set(counties["fips"])
        if missing_counties:
            raise BenchError(
                f"County {min(missing_counties)} has no row in the static table."
                " Pass Kaggle's soil_data.csv with --static."
            )
        weather = fetch_county_weather(stations, FIRST_USCRN_DATE, LAST_DROUGHTED_DATE)
        _require_stored_years(output_directory / WEATHER_FILE, weather, "fips", LAST_DROUGHTED_DATE)
        levels = fetch_drought_levels(
            list(stations), [f"{county:05}" for county in stations], FIRST_USCRN_DATE, LAST_DROUGHTED_DATE
        )
        _write_tables(staging_directory, {WEATHER_FILE: weather, DROUGHT_LEVEL_FILE: levels, STATIC_FILE: counties})


def fetch_history(output_directory: Path, static_path: Path | None = None) -> None:
    """Write the `history` data set: drought levels without weather. The static table defaults to Kaggle's."""
    with _stage_dataset(output_directory, "history") as staging_directory:
        counties = _read_static_table(static_path).filter(pl.col("fips") != COUNTY_WITHOUT_SERIES)
        _write_tables(
            staging_directory,
            {
                DROUGHT_LEVEL_FILE: _fetch_levels_by_state(counties, FIRST_USDM_DATE, LAST_DROUGHTED_DATE),
                STATIC_FILE: counties,
            },
        )


def fetch_stations(output_directory: Path, until: date | None = None, static_path: Path | None = None) -> None:
    """Write the `stations` data set up to `until`, by default today. The static table defaults to Kaggle's."""
    last_date = until or date.today()
    if not FIRST_USDM_DATE < last_date <= date.today():
        raise BenchError(f"--until is {last_date}. It must be between {FIRST_USDM_DATE} and today.")
    with _stage_dataset(output_directory, "stations", STATION_FILES) as staging_directory:
        counties = _read_static_table(static_path).filter(pl.col("fips") != COUNTY_WITHOUT_SERIES)
        if not _has_coordinates(counties):
            raise BenchError("The static table needs lat and lon for each county. See --static.")
        weather = fetch_station_weather(list(_read_stations().values()), FIRST_USDM_DATE, last_date)
        _require_stored_years(output_directory / STATION_FILES[0], weather, "station", last_date)
        stations = pl.read_csv(STATION_LIST, columns=["station", "lat", "lon"])
        reporting_stations = stations.join(weather, on="station", how="semi", maintain_order="left")
        tables = (weather, reporting_stations, _fetch_levels_by_state(counties, FIRST_USDM_DATE, last_date), counties)
        _write_tables(staging_directory, dict(zip(STATION_FILES, tables, strict=True)))


def fetch_power(
    output_directory: Path, states: Sequence[str], since: date, until: date, static_path: Path | None = None
) -> None:
    """Write POWER weather and drought levels for the counties of `states`, from `since` to `until` inclusive."""
    if not FIRST_USDM_DATE <= since < until <= date.today():
        raise BenchError(
            f"--since is {since} and --until is {until}. They must be in order, between {FIRST_USDM_DATE} and today."
        )
    state_codes = [STATE_CODES[require_choice("state", state.upper(), STATE_CODES)] for state in states]
    with _stage_dataset(output_directory, append_states("power", states)) as staging_directory:
        counties = _read_static_table(static_path).filter((pl.col("fips") // 1000).is_in(state_codes))
        if not _has_coordinates(counties) or (counties["fips"] // 1000).n_unique() < len(set(state_codes)):
            raise BenchError(
                f"The static table needs counties with lat and lon for each of {', '.join(states)}. See --static."
            )
        weather = fetch_point_weather(
            {county: (lat, lon) for county, lat, lon in counties.select("fips", "lat", "lon").rows()}, since, until
        )
        _write_tables(
            staging_directory,
            {
                WEATHER_FILE: weather,
                DROUGHT_LEVEL_FILE: _fetch_levels_by_state(counties, since, until),
                STATIC_FILE: counties,
            },
        )


def _read_stations() -> dict[str, Station]:
    rows = pl.read_csv(STATION_LIST, schema_overrides={"opening_year": pl.Int32, "closing_year": pl.Int32}).to_dicts()
    return {row["station"]: Station(row["station"], row.get("opening_year"), row.get("closing_year")) for row in rows}


def _require_stored_years(path: Path, weather: pl.DataFrame, key: str, last_date: date) -> None:
    """Raise if `weather` lacks a year that the file at `path` has for some `key`, as when the cache was deleted."""
    columns = [pl.col(key), pl.col("date").dt.year().alias("year")]
    try:
        stored_years = pl.read_parquet(path, glob=False).filter(pl.col("date") <= last_date).select(columns).unique()
    except OSError, pl.exceptions.PolarsError:  # a missing or corrupt file has nothing to lose
        return
    lost_years = stored_years.join(weather.select(columns).unique(), on=[key, "year"], how="anti").sort(key, "year")
    if lost_years.height:
        name, year = lost_years.row(0)
        raise BenchError(
            f"NOAA returned no values for {key} {name} in {year}, which {path} has. The data set is unchanged. "
            "Try later. If the data was withdrawn, delete that file and fetch again."
        )


def _has_coordinates(counties: pl.DataFrame) -> bool:
    return all(name in counties.columns and not counties[name].has_nulls() for name in ("lat", "lon"))


def _fetch_levels_by_state(counties: pl.DataFrame, first_date: date, last_date: date) -> pl.DataFrame:
    states = sorted({str(get_state(str(county))) for county in counties["fips"]})
    return fetch_drought_levels(counties["fips"].to_list(), states, first_date, last_date)


@contextmanager
def _stage_dataset(
    output_directory: Path, source: str, file_names: Sequence[str] = (WEATHER_FILE, DROUGHT_LEVEL_FILE, STATIC_FILE)
) -> Iterator[Path]:
    for path in list_files(output_directory):
        if path.name not in file_names and ("timeseries" in path.name or "soil_data" in path.name):
            raise BenchError(
                f"{output_directory} holds another data set ({path.name}), whose weather may differ."
                " Choose a new --out."
            )
    with (
        lock_cache(),
        stage_output_directory(output_directory, f"data fetch {source}", file_names) as staging_directory,
    ):
        yield staging_directory


def _read_static_table(static_path: Path | None) -> pl.DataFrame:
    if static_path and not static_path.is_file():
        raise BenchError(f"There is no file {static_path}. Check --static.")
    table = Table(static_path or download_static_table(), ["fips"])
    rows = [row for batch in table.read_batches(["fips"], table.list_numeric_columns()) for row in batch.to_dicts()]
    for row in rows:
        if not get_state(normalize_region_id(row["fips"])):
            raise table.make_error(row[ROW_NUMBER], f"'{row['fips']}' is not a US county's FIPS code. Remove that row.")
    if not rows:
        raise table.make_error(None, "it has no rows. Pass Kaggle's soil_data.csv.")
    normalized_rows = [row | {"fips": int(normalize_region_id(row["fips"]))} for row in rows]
    return pl.DataFrame(normalized_rows, infer_schema_length=None).drop(ROW_NUMBER)


def _write_tables(staging_directory: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    for name, table in tables.items():
        buffer = io.BytesIO()  # so that a full disk is an OSError
        if name.endswith(".csv"):
            table.write_csv(buffer)
        else:
            table.write_parquet(buffer)
        (staging_directory / name).write_bytes(buffer.getvalue())
