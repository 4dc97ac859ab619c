"""Building a panel's arrays on disk from table files, in bounded memory."""

import hashlib
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.data.builders.checks import (
    check_column_settings,
    check_target_scale,
    check_variables,
    describe_unknown_roles,
)
from bench.data.builders.checksums import compute_column_checksums, draw_multipliers
from bench.data.builders.covariates import align_covariate
from bench.data.builders.forecasts import list_predictors, save_forecasts
from bench.data.builders.panel_writer import PanelWriter
from bench.data.builders.region_ids import format_region_ids, resolve_regions
from bench.data.builders.stations import StationWeather, select_station_series
from bench.data.dates import to_day
from bench.data.errors import ErrorCollector
from bench.data.panel import Panel, extract_coordinates
from bench.data.readers.coordinates import open_station_table, read_coordinates
from bench.data.readers.discovery import SourceFiles
from bench.data.readers.key_encoding import normalize_region_id
from bench.data.readers.series import Spool, TimeSeries, list_variables
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.readers.units import check_plausibility
from bench.data.readers.usdm import open_dated_table
from bench.data.source import Covariate, Source, normalize_name

MAX_GAP_YEARS = 20
logger = logging.getLogger(__name__)


def build_panel(files: SourceFiles, source: Source, directory: Path) -> None:
    """Read and validate `files` as `source` specifies, and write what `Panel.open` reads into `directory`."""
    errors = ErrorCollector()
    tables = {}
    for path in dict.fromkeys([*files.tables, *files.covariates]):
        with errors.collect_errors():
            tables[path] = open_dated_table(path, files.get_rules(path, source), files.get_display_name(path))
    errors.raise_if_any()
    static_table = _open_table(files.static, ["fips"], files, source)
    forecast_table = _open_table(files.forecasts, ["issued", "valid"], files, source)
    station_table = None
    if files.stations:
        station_table = open_station_table(
            files.stations, files.get_rules(files.stations, source), files.get_display_name(files.stations)
        )
    weather = {}
    covariate_names = {}
    for path, table in tables.items():
        weather[table], covariate_names[path] = list_variables(table, source.ignore, path in files.covariates)
    with errors.collect_errors():
        all_tables = list(filter(None, [*tables.values(), static_table, station_table, forecast_table]))
        forecast_weather = {forecast_table: list_predictors(forecast_table)} if forecast_table else {}
        check_column_settings(source, all_tables, weather | forecast_weather, files.origin)
    if source.weather and (warning := describe_unknown_roles(weather)):
        logger.warning("%s\nThose options are for `bench tasks new`. In a task file, use `source.roles`.", warning)

    all_series = _read_series(files, tables, weather, source, Spool(directory), errors)
    station_coordinates = read_coordinates(station_table) if station_table else {}
    stations = StationWeather(select_station_series(all_series, station_coordinates), station_coordinates)
    regional_series = [series for series in all_series if series not in stations.series]
    region_keys = resolve_regions(regional_series, source.has_us_counties)
    first_day, last_day = _find_day_range(all_series)
    region_ids = format_region_ids(region_keys, regional_series, source.has_us_counties)
    covariates = _collect_covariates(files, tables, covariate_names)
    table_by_variable = _map_variables_to_tables(regional_series, stations, covariates)
    static_names, static = _read_static(static_table, source, region_keys, regional_series)

    variables = sorted(table_by_variable, key=str.upper)
    writer = PanelWriter(directory / "weather.npy", variables, region_keys, first_day, last_day)
    writer.write_series(regional_series, thread_count=4)
    if writer.first_observation_day is None:
        raise BenchError(f"The score column in {files.origin} is empty. Fill in the weekly target values.")
    check_target_scale(writer.observations, next(series.table for series in all_series if series.has_target), source)
    region_coordinates = extract_coordinates(static, static_names)
    if stations.series:
        for name, layer in stations.interpolate_layers(
            region_coordinates, source.reach_km, first_day, last_day, directory
        ):
            writer.get_layer(name)[:] = layer
    for name, (table, rule) in covariates.items():
        writer.get_layer(name)[:] = align_covariate(table, name, rule, region_keys, first_day, writer.day_count)
    day_checksums = np.zeros(writer.day_count, np.uint64)
    if forecast_table and source.weather:
        checksums = save_forecasts(
            forecast_table, source, region_keys, region_coordinates, station_coordinates, directory
        )
        for publication_day, checksum in checksums.items():
            if publication_day <= last_day:
                # A list index makes this an array operation, which wraps around without an overflow warning.
                day_checksums[[max(publication_day - first_day, 0)]] += np.uint64(checksum)

    metadata = {
        "region_ids": region_ids,
        "has_us_counties": source.has_us_counties,
        "variables": [name.upper() for name in variables],
        "static_names": static_names,
        "first_day": first_day,
        "first_observation_day": writer.first_observation_day,
        "is_simulated": files.is_simulated,
    }
    if covariates:
        metadata["covariates"] = sorted(map(str.upper, covariates))
    observations = writer.observations[:, : (last_day - writer.first_observation_day) // 7 + 1]
    row_count = int(writer.is_written.sum()) + sum(series.row_count for series in stations.series)
    statistics = {"row_count": row_count, "stations": stations.statistics}
    _save_panel(writer, observations, static, day_checksums, metadata, statistics)
    check_variables(Panel.open(directory), {name.upper(): table for name, table in table_by_variable.items()})


def _open_table(path: Path | None, keys: list[str], files: SourceFiles, source: Source) -> Table | None:
    return Table(path, keys, files.get_rules(path, source), files.get_display_name(path)) if path else None


def _read_series(
    files: SourceFiles,
    tables: dict[Path, Table],
    weather: dict[Table, list[str]],
    source: Source,
    spool: Spool,
    errors: ErrorCollector,
) -> list[TimeSeries]:
    """Read the target and the weather. Raises their errors together with those already in `errors`."""
    if not any(tables[path].has_target for path in files.tables):
        examples = ", ".join(tables[path].display_name for path in files.tables[:3])
        errors.add(
            BenchError(
                f"No table in {files.origin} has a target column ({examples})."
                " Name that column score, or give it the role target: --role NAME=target, or `source.roles`."
            )
        )
    all_series = []
    for path, table in tables.items():
        variables = weather[table] if source.weather else []
        if variables or (table.has_target and path in files.tables):
            with errors.collect_errors():
                all_series.append(TimeSeries(table, variables, source, spool))
    nonempty_series = [series for series in all_series if series.row_count]
    nonempty_columns = {name for series in nonempty_series for name in series.columns}
    for series in all_series:
        if not nonempty_columns.issuperset(series.columns):
            errors.add(series.table.make_error(None, "it has a header and no rows. Export it again, or exclude it."))
    with errors.collect_errors():
        check_plausibility([converter for series in all_series for converter in series.converters])
    errors.raise_if_any()
    return nonempty_series


def _collect_covariates(
    files: SourceFiles, tables: dict[Path, Table], names_by_path: dict[Path, list[str]]
) -> dict[str, tuple[Table, Covariate]]:
    covariates: dict[str, tuple[Table, Covariate]] = {}
    for path, rule in files.covariates.items():
        table = tables[path]
        names = names_by_path[path]
        if not names and not any(table.get_rule(normalize_name(header)).role for header in table.header):
            raise table.make_error(None, "it has no numeric column to use as a covariate. Add or rename one.")
        for name in names:
            first_table, _ = covariates.setdefault(name, (table, rule))
            if first_table is not table:
                raise table.make_error(None, f"{first_table.display_name} has {name} too. Join the two, or rename one.")
    return covariates


def _map_variables_to_tables(
    regional_series: list[TimeSeries], stations: StationWeather, covariates: dict[str, tuple[Table, Covariate]]
) -> dict[str, Table]:
    """Return a table that supplies each variable. A station variable or covariate must have no other origin."""
    table_by_variable = {name: series.table for series in regional_series for name in series.variables}
    exclusive_variables = [(name, stations.series[0].table) for name in stations.variables]
    exclusive_variables += [(name, table) for name, (table, _) in covariates.items()]
    for name, table in exclusive_variables:
        if name in table_by_variable:
            other_file = table_by_variable[name].display_name
            raise table.make_error(None, f"{name.upper()} comes from {other_file} too. Rename one, or exclude it.")
        table_by_variable[name] = table
    return table_by_variable


def _save_panel(
    writer: PanelWriter,
    observations: np.ndarray,
    static: np.ndarray,
    day_checksums: np.ndarray,
    metadata: dict[str, Any],
    statistics: dict[str, Any],
) -> None:
    """Write the remaining arrays and panel.json. The fingerprint covers `metadata`, but not `statistics`."""
    directory = writer.path.parent
    np.save(directory / "observations.npy", observations)
    np.save(directory / "static.npy", static)
    with ThreadPoolExecutor(4) as pool:
        summaries = list(pool.map(writer.summarize_variable, range(len(writer.variables))))
    missing_fractions = {}
    for name, (variable_checksums, missing_fraction) in zip(metadata["variables"], summaries, strict=True):
        day_checksums += variable_checksums
        missing_fractions[name] = missing_fraction
    missing_fractions["score"] = float(np.isnan(observations).mean())
    offset = metadata["first_observation_day"] - writer.first_day
    day_checksums[offset::7] += compute_column_checksums(observations, draw_multipliers(0, len(observations)))
    np.save(directory / "day_checksums.npy", day_checksums)
    static_digest = compute_digest([metadata, hashlib.sha256(static.tobytes()).hexdigest()])
    (directory / "panel.json").write_text(
        json.dumps(metadata | statistics | {"static_digest": static_digest, "missing_fractions": missing_fractions})
    )


def _find_day_range(all_series: list[TimeSeries]) -> tuple[int, int]:
    """Return the first and last day. Raises for outlying dates, which would make the dense arrays huge."""
    days = np.unique(np.concatenate([series.days for series in all_series]))
    clusters = np.split(days, np.flatnonzero(np.diff(days) > MAX_GAP_YEARS * 365) + 1)
    largest_cluster = max(clusters, key=len)
    first_day = int(largest_cluster[0])
    last_day = min(int(largest_cluster[-1]), to_day(date.today()) + 366)
    for series in all_series:
        is_outlier = (series.days < first_day) | (series.days > last_day)
        if is_outlier.any():
            raise series.date_encoder.make_error(
                int(is_outlier.argmax()), "lies far from the other dates, or in the future. Correct its year."
            )
    return first_day, last_day


def _read_static(
    table: Table | None, source: Source, region_keys: list[str], regional_series: list[TimeSeries]
) -> tuple[list[str], np.ndarray]:
    """Return the static columns' names and their values, of shape (region_count, column_count)."""
    if table is None:
        return [], np.empty((len(region_keys), 0), np.float32)
    explicit_names = {name for name in table.columns if table.get_rule(name).role == "static"}
    names = sorted({*table.list_numeric_columns(), *explicit_names} - set(map(normalize_name, source.ignore)))
    values_by_region: dict[str, list[float]] = {}
    for batch in table.read_batches(["fips"], names):
        for row_number, region_id, *values in batch.select(pl.selectors.by_name(ROW_NUMBER, "fips", *names)).rows():
            if values_by_region.setdefault(normalize_region_id(region_id), values) != values:
                raise table.make_error(
                    row_number, f"region {region_id} has an earlier row with other values. Keep one of them."
                )
    for series in regional_series:
        for region_id, row_number in zip(series.region_ids, series.region_row_numbers, strict=True):
            if region_id not in values_by_region:
                raise series.table.make_error(
                    row_number, f"region {region_id} has no row in {table.display_name}. Add one there."
                )
    static = np.array([values_by_region[key] for key in region_keys], np.float32)
    return names, static + np.float32(0)  # adding 0 turns -0 into 0
