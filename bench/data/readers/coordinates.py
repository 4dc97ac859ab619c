"""Reading and validating station coordinates."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from bench.data.readers.key_encoding import normalize_region_id
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.source import ColumnRule, normalize_name

STATION_ALIASES = ("station", "station_id", "site")
CoordinatesById = dict[str, tuple[float, float]]  # latitude and longitude in degrees


def check_coordinates(table: Table, rows: pl.DataFrame) -> None:
    """Raise for the first of `rows` whose lat or lon is missing or out of range."""
    is_valid = (pl.col("lat").is_between(-90, 90) & pl.col("lon").is_between(-180, 360)).fill_null(False)
    table.reject_rows(rows, ~is_valid, "its lat and lon are not degrees of latitude and longitude. Correct them.")


def open_station_table(path: Path, rules: Mapping[str, ColumnRule], display_name: str) -> Table:
    """Open a table with a row per station. If it also has a region column, the station column is the key."""
    table = Table(path, ["fips", "lat", "lon"], rules, display_name)
    station_columns = [name for name in map(normalize_name, table.header) if name in STATION_ALIASES]
    if not station_columns or table.get_rule("fips").role == "region":
        return table
    other_rules = {name: rule for name, rule in rules.items() if normalize_name(rule.name or "") != "fips"}
    return Table(path, table.keys, other_rules | {station_columns[0]: ColumnRule(role="region")}, display_name)


def read_coordinates(table: Table) -> CoordinatesById:
    """Return the coordinates in a station table, by normalised identifier."""
    coordinates: CoordinatesById = {}
    for batch in table.read_batches(["fips"], ["lat", "lon"]):
        check_coordinates(table, batch)
        for row_number, station_id, lat, lon in batch.select(
            pl.selectors.by_name(ROW_NUMBER, "fips", "lat", "lon")
        ).rows():
            if coordinates.setdefault(normalize_region_id(station_id), (lat, lon)) != (lat, lon):
                raise table.make_error(
                    row_number, f"station {station_id} has an earlier row with other coordinates. Keep one of them."
                )
    return coordinates
