"""Reading a table of weather forecasts: region or station, issue date, valid date, optional member, and predictors.

The table is read in batches and accumulated in memory-mapped arrays, so it need not fit in memory.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from bench.core.files import create_mapped_array
from bench.data.builders.panel_writer import MAX_PANEL_GB
from bench.data.forecasts import METADATA_FILE, VALUES_FILE
from bench.data.readers.columns import is_weather_column
from bench.data.readers.coordinates import STATION_ALIASES, CoordinatesById, check_coordinates
from bench.data.readers.key_encoding import KeyEncoder
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.readers.units import UnitConverter, check_plausibility
from bench.data.source import Source, normalize_name

MAX_LEAD_DAYS = 49  # rows with longer lead times are dropped, which bounds the size of the dense array
KEY_COLUMNS = ("fips", "issued", "valid", "member")
BLOCK_VALUE_COUNT = 8_000_000  # of the runs that are processed together


def list_predictors(table: Table) -> list[str]:
    """Return the names of a forecast table's numeric columns, other than keys, coordinates and lead times."""
    names = filter(is_weather_column, table.list_numeric_columns())
    return sorted(name for name in names if name not in KEY_COLUMNS and not name.startswith(("lead", "step")))


def save_forecasts(
    table: Table,
    source: Source,
    region_keys: Sequence[str],
    region_coordinates: np.ndarray | None,
    station_coordinates: CoordinatesById,
    directory: Path,
) -> dict[int, int]:
    """Write a ForecastArchive into `directory`, and return each run's checksum by the day of its publication.

    Args:
        table: The forecasts.
        source: Supplies the units, the delay and the stations' reach.
        region_keys: The panel's normalised region identifiers.
        region_coordinates: Of shape (region, 2). A table that is keyed by station is interpolated to them.
        station_coordinates: From the station table, for stations whose rows have none.
        directory: The panel's directory.
    """
    if "fips" not in table.columns and len(region_keys) > 1:
        raise table.make_error(None, "it has no region or station column. Add one, or name it in `source.roles`.")
    with TemporaryDirectory(dir=directory) as scratch:
        spool = _ForecastSpool(table, source, Path(scratch))
        site_ids = spool.encoders["fips"].parse_region_ids() if "fips" in table.columns else list(region_keys)
        coordinates = {site_ids[code]: point for code, point in spool.coordinates.items()} | station_coordinates
        is_station_header = normalize_name(table.get_header("fips") or "") in STATION_ALIASES
        has_stations = not set(region_keys).issuperset(site_ids) and (
            is_station_header or set(region_keys).isdisjoint(site_ids)
        )
        interpolator = None
        site_keys = list(region_keys)
        if has_stations and any(site_id in coordinates for site_id in site_ids):
            from bench.data.builders.interpolation import InverseDistanceInterpolator  # SciPy is slow to import

            site_keys = sorted(set(site_ids))
            if unknown_ids := [site_id for site_id in site_keys if site_id not in coordinates]:
                raise table.make_error(None, f"station {unknown_ids[0]} has no coordinates. Add its lat and lon.")
            if region_coordinates is None:
                raise table.make_error(None, "it is keyed by station, so the regions need lat and lon. Add them.")
            points = np.array([coordinates[key] for key in site_keys])
            interpolator = InverseDistanceInterpolator(points, region_coordinates, source.reach_km)
        index_by_key = {key: index for index, key in enumerate(site_keys)}
        site_indexes = np.array([index_by_key.get(site_id, -1) for site_id in site_ids])
        issue_days, sums, counts = spool.accumulate(site_indexes, len(site_keys))
        shape = (len(issue_days), len(region_keys), *sums.shape[2:])
        values = _create_array(table, directory / VALUES_FILE, shape, np.float32)
        block_size = max(BLOCK_VALUE_COUNT // values[0].size, 1)
        for start in range(0, len(issue_days), block_size):
            runs = slice(start, start + block_size)
            means = np.where(counts[runs] > 0, sums[runs] / np.maximum(counts[runs], 1), np.nan).astype(np.float32)
            if interpolator:
                by_site = means.swapaxes(0, 1)
                by_region = interpolator.interpolate_values(by_site.reshape(len(site_keys), -1))
                means = by_region.reshape(-1, *by_site.shape[1:]).swapaxes(0, 1)
            values[runs] = means
    if all(np.isnan(run).all() for run in values):
        raise table.make_error(
            None, "it has no value for any region. Check its values, its lat and lon, and `source.reach_km`."
        )
    metadata = {"issue_days": issue_days.tolist(), "delay_days": source.forecast_delay, "predictors": spool.predictors}
    (directory / METADATA_FILE).write_text(json.dumps(metadata))
    return {
        int(day) + source.forecast_delay: _compute_checksum(run) for day, run in zip(issue_days, values, strict=True)
    }


def _create_array(table: Table, path: Path, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    if np.dtype(dtype).itemsize * np.prod(shape, dtype=float) > MAX_PANEL_GB * 1e9:
        raise table.make_error(
            None, f"its forecasts take over {MAX_PANEL_GB} GB. Keep fewer predictors or issue dates."
        )
    return create_mapped_array(path, shape, dtype)


def _compute_checksum(run: np.ndarray) -> int:
    """Only the values that are present count, because later runs can add lead times to the array."""
    indexes = np.nonzero(~np.isnan(run))
    return int.from_bytes(hashlib.sha256(np.array(indexes).tobytes() + run[indexes].tobytes()).digest()[:8])


class _ForecastSpool:
    """A table's validated batches on disk, with their keys as codes. Dates can be parsed only after the last batch.

    Attributes:
        coordinates: By the code of the region or station, where the rows have them.
    """

    def __init__(self, table: Table, source: Source, directory: Path):
        self._table = table
        self._directory = directory
        self.predictors = list_predictors(table)
        if not self.predictors:
            raise table.make_error(None, "it has no numeric column to forecast with. Add precipitation or temperature.")
        self.encoders = {name: KeyEncoder(table, name) for name in KEY_COLUMNS if name in table.columns}
        self.coordinates: dict[int, tuple[float, float]] = {}
        self._paths: list[Path] = []
        converters = [UnitConverter(table, name, source) for name in self.predictors]
        coordinate_columns = ["lat", "lon"] if {"lat", "lon"} <= set(table.columns) else []
        for batch in table.read_batches(list(self.encoders), [*self.predictors, *coordinate_columns]):
            codes = {
                name: self.encoders[name].encode_batch(batch) if name in self.encoders else 0 for name in KEY_COLUMNS
            }
            rows = batch.with_columns(*(converter.convert_batch(batch) for converter in converters), **codes)
            if coordinate_columns:
                check_coordinates(table, rows)
                for code, lat, lon in rows.unique("fips", keep="first").select("fips", "lat", "lon").rows():
                    self.coordinates.setdefault(code, (lat, lon))
            self._paths.append(directory / f"{len(self._paths)}.arrow")
            rows.write_ipc(self._paths[-1])
        if not self._paths:
            raise table.make_error(None, "it has no rows. Fill it in, or remove `source.forecasts`.")
        check_plausibility([converter for converter in converters if converter.role])

    def _read_batches(self, site_indexes: np.ndarray) -> Iterator[pl.DataFrame]:
        """Yield the usable rows, with `site` as an index, `issued` as a day and `lead` in days."""
        issue_days = self.encoders["issued"].parse_days()
        valid_days = self.encoders["valid"].parse_days()
        for path in self._paths:
            rows = pl.read_ipc(path.read_bytes())
            issued = issue_days[rows["issued"].to_numpy()]
            lead = valid_days[rows["valid"].to_numpy()] - issued
            rows = rows.with_columns(site=site_indexes[rows["fips"].to_numpy()], issued=issued, lead=lead)
            self._table.reject_rows(
                rows, pl.col("lead") < 0, "it is valid before it was issued. Are the two dates swapped?"
            )
            yield rows.filter(pl.col("site") >= 0, pl.col("lead").is_between(1, MAX_LEAD_DAYS))

    def accumulate(self, site_indexes: np.ndarray, site_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the issue days, and the members' sums and counts, of shape (run, site, predictor, lead).

        `site_indexes` maps each code of a region or station to its index, or to -1 to drop it.
        """
        table = self._table
        date_pairs = pl.concat(rows.select("issued", "lead").unique() for rows in self._read_batches(site_indexes))
        if date_pairs.is_empty():
            raise table.make_error(
                None,
                "no row forecasts a later day for a region with target values."
                " Use the same region identifiers, or add the stations' lat and lon.",
            )
        issue_days = np.unique(date_pairs["issued"].to_numpy())
        lead_count = int(date_pairs["lead"].to_numpy().max())
        member_count = len(self.encoders["member"].categories) if "member" in self.encoders else 1
        shape = (len(issue_days), site_count, len(self.predictors), lead_count)
        sums = _create_array(table, self._directory / "sums.npy", shape, np.float64)
        counts = _create_array(table, self._directory / "counts.npy", shape, np.uint16)
        is_read = _create_array(table, self._directory / "read.npy", (*shape[:2], member_count, lead_count), np.bool_)
        for rows in self._read_batches(site_indexes):
            runs = np.searchsorted(issue_days, rows["issued"].to_numpy())
            sites = rows["site"].to_numpy()
            leads = rows["lead"].to_numpy() - 1
            cells = np.ravel_multi_index((runs, sites, rows["member"].to_numpy(), leads), is_read.shape)
            is_duplicate = is_read.reshape(-1)[cells] | ~pl.Series(cells).is_first_distinct().to_numpy()
            if is_duplicate.any():
                raise table.make_error(
                    rows[ROW_NUMBER][int(is_duplicate.argmax())],
                    "it repeats an earlier row's region and dates. Distinguish them in a column `member`.",
                )
            is_read.reshape(-1)[cells] = True
            for index, name in enumerate(self.predictors):
                values = rows[name].to_numpy().astype(float)
                is_present = ~np.isnan(values)
                cells = np.ravel_multi_index((runs, sites, index, leads), shape)[is_present]
                np.add.at(sums.reshape(-1), cells, values[is_present])
                np.add.at(counts.reshape(-1), cells, np.uint16(1))
        return issue_days, sums, counts
