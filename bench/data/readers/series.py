"""One time-series file, parsed once and buffered until the panel's shape is known."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from bench.data.readers.columns import is_weather_column
from bench.data.readers.coordinates import CoordinatesById, check_coordinates
from bench.data.readers.key_encoding import KeyEncoder, normalize_region_id
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.readers.units import UnitConverter
from bench.data.source import WEATHER_ROLES, Source, normalize_name

MEMORY_LIMIT_BYTES = 2_200_000_000  # enough for DroughtED
KEY_COUNT = 3  # a block starts with the row numbers, region codes and date codes


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a TimeSeries. Every array has shape (row_count,)."""

    row_numbers: np.ndarray
    region_indexes: np.ndarray  # into TimeSeries.region_ids
    days: np.ndarray
    values: dict[str, np.ndarray]


class Spool:
    """Buffers arrays in memory up to MEMORY_LIMIT_BYTES in total, and further ones as files in `directory`."""

    def __init__(self, directory: Path):
        self._directory = directory
        self._byte_count = 0

    def store_array(self, array: np.ndarray) -> np.ndarray | Path:
        """Return a handle for `pop_array`."""
        self._byte_count += array.nbytes
        if self._byte_count <= MEMORY_LIMIT_BYTES:
            return array
        path = self._directory / f"spool-{self._byte_count}.npy"
        np.save(path, array)
        return path

    @staticmethod
    def pop_array(handle: np.ndarray | Path) -> np.ndarray:
        """Return the array for `handle`, and delete its file if it has one."""
        if not isinstance(handle, Path):
            return handle
        array: np.ndarray = np.load(handle)
        handle.unlink()
        return array


class TimeSeries:
    """The parsed rows of one table of weather, target values or both.

    Attributes:
        variables: The canonical names of the weather columns that are read.
        columns: `variables`, and "score" if the table has the target.
        region_ids: The normalised identifier of each region code. Without a region column, each distinct pair of
            coordinates is a region. Without those either, the list is empty.
        raw_region_ids: The same identifiers as the file spells them.
        region_row_numbers: The first row of each region code.
        days: The day of each date code.
    """

    def __init__(self, table: Table, variables: list[str], source: Source, spool: Spool):
        self.table = table
        self.variables = variables
        self.columns = [*variables, "score"] if table.has_target else variables
        self.converters = [converter for name in variables if (converter := UnitConverter(table, name, source)).unit]
        self.date_encoder = KeyEncoder(table, "date")
        self.row_count = 0
        self._region_encoder = KeyEncoder(table, "fips")
        self._blocks: deque[np.ndarray | Path] = deque()
        self._coordinate_rows: list[pl.DataFrame] = []
        self._read_rows(spool)
        self.region_ids = self._region_encoder.parse_region_ids()
        self.raw_region_ids: list[str] = self._region_encoder.categories.to_list()
        self.region_row_numbers = self._region_encoder.first_row_numbers
        self.days = self.date_encoder.parse_days()
        self._check_not_subdaily()

    @property
    def has_target(self) -> bool:
        return "score" in self.columns

    @property
    def region_header(self) -> str:
        """The normalised header of the region column, or "" if there is none."""
        return normalize_name(self.table.get_header("fips") or "")

    def _read_rows(self, spool: Spool) -> None:
        key_columns = [name for name in ("fips", "date") if name in self.table.columns]
        has_coordinates = {"lat", "lon"} <= set(self.table.columns)
        list_numeric_columns = [*self.columns, "lat", "lon"] if has_coordinates else self.columns
        for batch in self.table.read_batches(key_columns, list_numeric_columns):
            if has_coordinates:
                if "fips" not in key_columns:
                    check_coordinates(self.table, batch)
                    batch = batch.with_columns(fips=pl.format("{} {}", "lat", "lon"))
                self._coordinate_rows.append(
                    batch[ROW_NUMBER, "fips", "lat", "lon"].drop_nulls().unique("fips", keep="first")
                )
            batch = batch.with_columns(converter.convert_batch(batch) for converter in self.converters)
            self._blocks.append(spool.store_array(self._pack_block(batch)))
            self.row_count += batch.height

    def _pack_block(self, batch: pl.DataFrame) -> np.ndarray:
        """Return a float32 array of shape (KEY_COUNT + column_count, row_count). The key rows hold int32 bits."""
        block = np.empty((KEY_COUNT + len(self.columns), batch.height), np.float32)
        keys = block[:KEY_COUNT].view(np.int32)
        keys[0] = batch[ROW_NUMBER].to_numpy()
        keys[1] = self._region_encoder.encode_runs(batch) if "fips" in batch else 0
        keys[2] = self.date_encoder.encode_batch(batch)
        for values, name in zip(block[KEY_COUNT:], self.columns, strict=True):
            np.add(batch[name].to_numpy(), 0, out=values)  # adding 0 turns -0 into 0
        return block

    def _check_not_subdaily(self) -> None:
        table = self.table
        day_count = len(np.unique(self.days))
        other_headers = {
            normalize_name(header) for header, name in zip(table.header, table.names, strict=True) if name != "date"
        }
        has_times = len(self.days) > 1.5 * day_count or other_headers & {"hour", "hr", "time"}
        if has_times and self.row_count > 1.5 * day_count * max(len(self.region_ids), 1):
            raise table.make_error(
                None,
                "its rows are hourly, or at least several a day, and must be daily. Aggregate them by local date: the"
                " sum of precipitation, and the mean, maximum and minimum of temperature.",
            )

    @cached_property
    def coordinates(self) -> CoordinatesById:
        """The first coordinates in each station's rows."""
        if not self._coordinate_rows:
            return {}
        rows = pl.concat(self._coordinate_rows).unique("fips", keep="first")
        check_coordinates(self.table, rows)
        return {normalize_region_id(station_id): (lat, lon) for _, station_id, lat, lon in rows.rows()}

    def consume_chunks(self) -> Iterator[Chunk]:
        """Yield the rows in file order, and release them. A second call yields nothing."""
        while self._blocks:
            block = Spool.pop_array(self._blocks.popleft())
            row_numbers, region_codes, date_codes = block[:KEY_COUNT].view(np.int32)
            values = dict(zip(self.columns, block[KEY_COUNT:], strict=True))
            yield Chunk(row_numbers, region_codes, self.days[date_codes], values)


def list_variables(table: Table, ignore: Sequence[str], has_delay: bool) -> tuple[list[str], list[str]]:
    """Return the canonical names of the weather columns and of the covariates in `table`.

    Args:
        table: A table with dates.
        ignore: The columns to exclude.
        has_delay: Whether `source.covariates` lists the file.
    """
    weather = []
    covariates = []
    list_numeric_columns = table.list_numeric_columns()
    for name in table.columns:
        if name in map(normalize_name, ignore):
            continue
        role = table.get_rule(name).role
        if role is None and name in list_numeric_columns and is_weather_column(name):
            role = "covariate" if has_delay else "weather"
        if role in WEATHER_ROLES:
            weather.append(name)
        elif role == "covariate" and has_delay:
            covariates.append(name)
        elif role in ("static", "covariate"):
            remedy = (
                "Move it to the static table" if role == "static" else "Give the file a delay in `source.covariates`"
            )
            raise table.make_error(None, f"{table.get_header(name)} has the role {role}. {remedy}, or change the role.")
    return weather, covariates
