"""Writing parsed rows into a panel's dense arrays."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError
from bench.core.files import create_mapped_array
from bench.data.builders.checksums import compute_column_checksums, draw_multipliers
from bench.data.dates import WEEKDAYS, get_weekday, to_date
from bench.data.readers.key_encoding import MONTHLY_DATES_MESSAGE
from bench.data.readers.series import Chunk, TimeSeries
from bench.data.variables import USDM_MAXIMUM

MAX_PANEL_GB = 64
BLOCK_CELLS = 1 << 18
TARGET_TOLERANCE = 0.001  # area percentages are rounded, so their sum can exceed the maximum


class PanelWriter:
    """Writes a float32 array of shape (variable_count, region_count, day_count) to `path`, and collects the target.

    A cell is a flat index into (region, day). The file is memory-mapped again for each chunk, so that its pages do not
    accumulate in resident memory.

    Attributes:
        is_written: For each cell, whether any table has a row for it.
        observations: The target, of shape (region_count, day_count // 7 + 1).
        first_observation_day: The day of the first column of `observations`, or None until a target value is written.
    """

    def __init__(self, path: Path, variables: list[str], region_keys: list[str], first_day: int, last_day: int):
        self.path = path
        self.variables = variables
        self.region_keys = region_keys
        self.first_day = first_day
        self.day_count = last_day - first_day + 1
        self._cell_count = len(region_keys) * self.day_count
        byte_count = (len(variables) * 4 + 2) * self._cell_count
        if byte_count > min(MAX_PANEL_GB * 1e9, shutil.disk_usage(path.parent).free):
            raise BenchError(
                f"{len(region_keys):,} regions by {self.day_count:,} days by {len(variables)} variables take"
                f" {byte_count / 1e9:.1f} GB: over the limit of {MAX_PANEL_GB} GB, or the free space in the cache."
                " Use less data, or set BENCH_CACHE."
            )
        create_mapped_array(path, (len(variables), len(region_keys), self.day_count), np.float32)
        self._header_bytes = path.stat().st_size - 4 * len(variables) * self._cell_count
        self.is_written = np.zeros(self._cell_count, bool)
        self.observations = np.full((len(region_keys), self.day_count // 7 + 1), np.nan, np.float32)
        self.first_observation_day: int | None = None
        self._written_series: list[TimeSeries] = []
        # By set of columns: for each cell, the last series with those columns that wrote it, counted from 1.
        self._series_numbers: dict[frozenset[str], np.ndarray] = {}

    def write_series(self, all_series: Sequence[TimeSeries], thread_count: int) -> None:
        """Consume and write all rows, then set the other cells to NaN. Raises if two rows for one cell conflict."""
        with ThreadPoolExecutor(thread_count) as pool:
            for series in all_series:
                self._write_chunks(series, pool)
        # Done last, because initialising the whole file with NaN would write it twice.
        for start in range(0, self._cell_count, BLOCK_CELLS):
            unwritten_cells = start + np.flatnonzero(~self.is_written[start : start + BLOCK_CELLS])
            if len(unwritten_cells):
                self._map_layers()[:, unwritten_cells] = np.nan

    def get_layer(self, name: str) -> np.ndarray:
        """Return a writable view of the variable `name`, of shape (region_count, day_count)."""
        return self._map_layers()[self.variables.index(name)].reshape(len(self.region_keys), self.day_count)

    def summarize_variable(self, variable_index: int) -> tuple[np.ndarray, float]:
        """Return a variable's checksums, of shape (day_count,), and its fraction of missing values."""
        checksums = np.zeros(self.day_count, np.uint64)
        missing_count = 0
        block_size = max(BLOCK_CELLS // self.day_count, 1)
        multipliers = draw_multipliers(variable_index + 1, len(self.region_keys))
        with self.path.open("rb") as file:
            file.seek(self._header_bytes + variable_index * self._cell_count * 4)
            for start in range(0, len(self.region_keys), block_size):
                block_multipliers = multipliers[start : start + block_size]
                values = np.fromfile(file, np.float32, len(block_multipliers) * self.day_count)
                checksums += compute_column_checksums(values.reshape(-1, self.day_count), block_multipliers)
                missing_count += int(np.count_nonzero(np.isnan(values)))
        return checksums, missing_count / self._cell_count

    def _map_layers(self) -> np.ndarray:
        """Return a new memory map of shape (variable_count, cell_count)."""
        return np.asarray(np.load(self.path, mmap_mode="r+")).reshape(len(self.variables), self._cell_count)

    def _write_chunks(self, series: TimeSeries, pool: ThreadPoolExecutor) -> None:
        index_by_key = {key: index for index, key in enumerate(self.region_keys)}
        panel_indexes = np.array([index_by_key[key] for key in series.region_ids], np.int64)
        self._written_series.append(series)
        series_numbers = self._series_numbers.setdefault(
            frozenset(series.columns), np.zeros(self._cell_count, np.uint32)
        )
        for chunk in series.consume_chunks():
            region_indexes = panel_indexes[chunk.region_indexes]
            cells = region_indexes * self.day_count + (chunk.days - self.first_day)
            if self.is_written[cells].any():
                self._check_missing_values_agree(series, chunk, cells)
            series_numbers[cells] = len(self._written_series)
            self._write_weather(series, chunk, cells, pool)
            if series.has_target:
                self._write_observations(series, chunk, region_indexes)

    def _check_missing_values_agree(self, series: TimeSeries, chunk: Chunk, cells: np.ndarray) -> None:
        """Where two tables have one cell and only one leaves it empty, the other may be an outdated copy."""
        for columns, series_numbers in self._series_numbers.items():
            is_from_other_series = (series_numbers[cells] != 0) & (series_numbers[cells] != len(self._written_series))
            for name in sorted(columns.intersection(chunk.values)):
                was_missing = np.isnan(self._read_cells(name, cells))
                is_conflict = is_from_other_series & (was_missing != np.isnan(chunk.values[name]))
                if is_conflict.any():
                    index = is_conflict.argmax()
                    other_file = self._written_series[series_numbers[cells[index]] - 1].table.display_name
                    raise series.table.make_error(
                        chunk.row_numbers[index],
                        f"{other_file} has this day too, and only one of them leaves {name} empty."
                        " If one is a copy, move it away. Otherwise remove the empty column or rows.",
                    )

    def _read_cells(self, name: str, cells: np.ndarray) -> np.ndarray:
        if name != "score":
            return np.asarray(self._map_layers()[self.variables.index(name), cells])
        days = cells % self.day_count + self.first_day
        week_indexes, observation_ages = np.divmod(days - (self.first_observation_day or self.first_day), 7)
        return np.where(observation_ages == 0, self.observations[cells // self.day_count, week_indexes], np.nan)

    def _write_weather(self, series: TimeSeries, chunk: Chunk, cells: np.ndarray, pool: ThreadPoolExecutor) -> None:
        new_cells = cells[~self.is_written[cells]]
        has_duplicates = len(new_cells) < len(cells) or bool((np.diff(np.sort(cells)) == 0).any())
        self.is_written[cells] = True

        def write_layer(name: str, layer: np.ndarray) -> None:
            if name in chunk.values and not has_duplicates:
                layer[cells] = chunk.values[name]
                return
            layer[new_cells] = np.nan
            if name in chunk.values:
                _merge_values(layer, cells, series, chunk, name)

        list(pool.map(write_layer, self.variables, self._map_layers()))  # threaded, because page faults dominate

    def _write_observations(self, series: TimeSeries, chunk: Chunk, region_indexes: np.ndarray) -> None:
        values = chunk.values["score"]
        is_observed = ~np.isnan(values)
        if not is_observed.any():
            return
        is_out_of_range = (values < 0) | (values > USDM_MAXIMUM + TARGET_TOLERANCE)
        if is_out_of_range.any():
            index = is_out_of_range.argmax()
            raise series.table.make_error(
                chunk.row_numbers[index], f"the score is {values[index]:g}, outside the range 0 to {USDM_MAXIMUM}."
            )
        if self.first_observation_day is None:
            modal_remainder = np.bincount(chunk.days[is_observed] % 7).argmax()
            self.first_observation_day = self.first_day + int(modal_remainder - self.first_day) % 7
        is_misaligned = is_observed & ((chunk.days - self.first_observation_day) % 7 != 0)
        if is_misaligned.any():
            index = is_misaligned.argmax()
            row_number = chunk.row_numbers[index]
            if np.diff(np.unique(chunk.days[is_observed])).min(initial=31) >= 28:
                raise series.table.make_error(row_number, f"{to_date(chunk.days[index])} {MONTHLY_DATES_MESSAGE}")
            raise series.table.make_error(
                row_number,
                f"there is a score on a {WEEKDAYS[get_weekday(chunk.days[index])]}, but others are on"
                f" {WEEKDAYS[get_weekday(self.first_observation_day)]}s."
                " Keep the target on observation days only: interpolated days leak the next observation.",
            )
        cells = region_indexes * self.observations.shape[1] + (chunk.days - self.first_observation_day) // 7
        _merge_values(self.observations.reshape(-1), cells, series, chunk, "score")


def _merge_values(layer: np.ndarray, cells: np.ndarray, series: TimeSeries, chunk: Chunk, name: str) -> None:
    """Write the column `name` into `cells` that may already have values. Raises if duplicates differ."""
    present_indexes = np.flatnonzero(~np.isnan(chunk.values[name]))
    cells = cells[present_indexes]
    values = chunk.values[name][present_indexes]
    is_empty = np.isnan(layer[cells])
    layer[cells[is_empty][::-1]] = values[is_empty][::-1]  # reversed, so that the earliest row is written last
    conflict_indexes = present_indexes[layer[cells] != values]
    if len(conflict_indexes):
        index = conflict_indexes[0]
        header = series.table.get_header("fips") or "region"
        region_id = series.region_ids[chunk.region_indexes[index]]
        remedy = "Keep one of them" if "fips" in series.table.columns else "Name the region column: --column fips=NAME"
        raise series.table.make_error(
            chunk.row_numbers[index],
            f"{header} {region_id} on {to_date(chunk.days[index])} has an earlier row with another {name}. {remedy}.",
        )
