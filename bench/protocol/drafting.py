"""Generating a task file for a user's own tables."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import yaml

from bench.core.catalog import validate_config
from bench.core.errors import BenchError, require_choice
from bench.core.files import write_atomically
from bench.data.builders.checks import VariableError, check_column_settings, describe_unknown_roles
from bench.data.builders.forecasts import list_predictors
from bench.data.loading import load_panel
from bench.data.panel import Panel
from bench.data.readers.discovery import open_data_directory
from bench.data.regions import could_be_us_counties
from bench.data.source import Role, Source, normalize_name
from bench.data.variables import compute_mean_temperature, find_variable, has_mean_temperature, infer_role
from bench.protocol.column_roles import FileGroup, add_typical_values, format_roles, group_files
from bench.protocol.dataset import COVERAGE_WINDOW_DAYS, MIN_COVERAGE
from bench.protocol.schema_inference import SchemaInference, infer_schema
from bench.protocol.task import PERIODS, Periods, Task, derive_periods

MAX_SAMPLED_REGIONS = 200


@dataclass(frozen=True)
class Draft:
    """What `draft_task` inferred, for display."""

    file_descriptions: dict[str, str]  # the purpose of each file
    groups: list[FileGroup]
    notes: list[str]


def draft_task(
    name: str,
    data: Path,
    path: Path,
    columns: Mapping[str, str],
    units: Mapping[str, str],
    ignore: Sequence[str],
    delays: Mapping[str, str] | None = None,
    *,
    roles: Mapping[str, str] | None = None,
    accept: Sequence[str] = (),
    region_scheme: str | None = None,
) -> Draft:
    """Infer a task from the files in `data`, validate it by building its panel, and write it to `path`.

    The options and the inferred roles both become entries of `source.roles`.

    Args:
        name: The task's name.
        data: A directory, a zip archive or a single table.
        path: The task file, which must not exist.
        columns: The header in the files for each canonical column name.
        units: Units by column.
        ignore: The columns and files to exclude.
        delays: The publication delay of each covariate file, such as "10d".
        roles: Roles by header.
        accept: The columns that are exempt from the plausibility checks.
        region_scheme: "us-counties" or "other". By default, it is inferred.
    """
    if path.exists():
        raise BenchError(f"{path} exists. Choose another name, or remove it.")
    if region_scheme:
        require_choice("--region-scheme", region_scheme, ("us-counties", "other"))
    explicit_rules = {
        header: {"role": require_choice("role", role, get_args(Role))} for header, role in (roles or {}).items()
    }
    ignore = [*ignore, *(header for header, rule in explicit_rules.items() if rule["role"] == "ignored")]
    settings = {"columns": columns, "units": units, "ignore": ignore, "accept": accept}
    options = validate_config(Source, {**settings, "roles": [{"files": "*", "columns": explicit_rules}]}, "The options")
    with open_data_directory(data) as root:
        schema = infer_schema(data, root, options, delays or {})
        source = schema.resolve_source()
        _check_options(schema, data)
        groups = group_files(schema)
        source["region_scheme"] = region_scheme or _infer_region_scheme(schema)
        if accept:
            source["accept"] = list(accept)
        # After an error in one file, the others are still read, so that one error reports everything.
        if not schema.errors.messages or any(table.has_target for table in schema.weather_columns):
            with schema.errors.collect_errors():
                panel, periods = _load_usable_columns(source, groups, data, is_scheme_explicit=bool(region_scheme))
        schema.errors.raise_if_any()
        for group in groups:
            add_typical_values(group, schema.options)
    leading_sections = {
        "name": name,
        "source": {"path": os.path.relpath(data.resolve(), path.resolve().parent), **source},
    }
    trailing_sections = {
        "sampling": "weekly",
        "periods": {period: list(dates) for period, dates in periods},
        "scaling": {"weather": "robust", "static": "standard"},
    }
    text = _format_yaml(leading_sections) + format_roles(groups) + _format_yaml(trailing_sections)
    validate_config(Task, yaml.safe_load(text), "The new task")
    write_atomically(path, text.encode())
    return Draft(dict(sorted(schema.file_descriptions.items())), groups, _list_notes(panel))


def _format_yaml(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _check_options(schema: SchemaInference, data: Path) -> None:
    weather = dict(schema.weather_columns)
    if schema.forecast_file:
        forecast_table = schema.tables[schema.forecast_file]
        weather[forecast_table] = list_predictors(forecast_table)
    if not schema.errors.messages:  # an option may name a column of a file that could not be opened
        with schema.errors.collect_errors():
            options = schema.options.model_copy(update={"accept": ()})
            check_column_settings(options, list(schema.tables.values()), weather, data)
    if message := describe_unknown_roles(schema.weather_columns):
        schema.errors.add(BenchError(message))


def _infer_region_scheme(schema: SchemaInference) -> str:
    """Watershed and municipality codes can look like county codes, so the column's name must say FIPS or GEOID too."""
    headers = [normalize_name(table.get_header("fips") or "") for table in schema.weather_columns if table.has_target]
    region_ids = schema.target_region_ids
    if region_ids & schema.weather_region_ids:
        region_ids = region_ids | schema.weather_region_ids
    has_county_header = any(re.search("fips|geoid", header) for header in headers)
    return "us-counties" if has_county_header and could_be_us_counties(sorted(region_ids), None) else "other"


def _load_usable_columns(
    source: dict[str, Any], groups: list[FileGroup], data: Path, *, is_scheme_explicit: bool
) -> tuple[Panel, Periods]:
    """Load the panel exactly as the task file will state it, after adapting `source` and `groups` in place."""
    while True:
        settings = validate_config(Source, {**source, "roles": [group.get_entry() for group in groups]}, data)
        try:
            panel = load_panel(settings, str(data.resolve()))
        except VariableError as error:
            if _ignore_optional_columns(groups, error.sparse_variables, "not daily"):
                continue
            raise
        if (
            panel.has_us_counties
            and not is_scheme_explicit
            and not could_be_us_counties(panel.region_ids, panel.get_coordinates())
        ):
            source["region_scheme"] = "other"
            continue
        layers = _sample_layers(panel)
        constant_variables = [
            name for name in panel.weather_variables if not infer_role(name) and _is_constant(layers[name])
        ]
        has_changed = _ignore_optional_columns(groups, constant_variables, "constant or empty")
        precipitation = find_variable("precipitation", panel.weather_variables)
        temperature = compute_mean_temperature(panel.weather_variables, layers.__getitem__)
        required_layers = [layer for layer in (layers.get(precipitation or ""), temperature) if layer is not None]
        periods = _choose_periods(panel, required_layers)
        uncovered_variables = [name for name, layer in layers.items() if not _covers_periods(panel, layer, periods)]
        if required_layers:
            has_changed |= _ignore_optional_columns(groups, uncovered_variables, "missing in most of a period")
        if has_changed:
            continue
        with suppress(BenchError):  # with too little overlap, `bench run` names the variable
            periods = _choose_periods(panel, [*required_layers, *(layers[name] for name in uncovered_variables)])
        return panel, periods


def _ignore_optional_columns(groups: list[FileGroup], variables: Collection[str], reason: str) -> bool:
    """Give the role `ignored` to those of `variables` that no option names and that the drought indices do not need."""
    columns = [column for group in groups for column in group.columns]
    usable_roles = {column.role for column in columns if column.name.upper() not in variables}
    optional_roles = {"weather"}
    if {"max-temperature", "min-temperature"} <= usable_roles:
        optional_roles.add("temperature")
    ignored_columns = [
        column
        for column in columns
        if column.name.upper() in variables and column.role in optional_roles and not column.is_explicit
    ]
    for column in ignored_columns:
        column.role = "ignored"
        column.typical_value = reason
    return bool(ignored_columns)


def _sample_layers(panel: Panel) -> dict[str, np.ndarray]:
    """Return each variable for up to MAX_SAMPLED_REGIONS of the regions that have observations."""
    region_indexes = np.flatnonzero(~np.isnan(panel.observations).all(axis=1))
    region_indexes = region_indexes[:: len(region_indexes) // MAX_SAMPLED_REGIONS + 1]
    return {name: panel.get_layer(name)[region_indexes] for name in panel.variables}


def _is_constant(layer: np.ndarray) -> bool:
    values = layer[~np.isnan(layer)]
    return not len(values) or bool(np.allclose(values, values[0], atol=0))


def _choose_periods(panel: Panel, layers: Sequence[np.ndarray]) -> Periods:
    """Split the days that the observations and all `layers` span into periods."""
    observation_days = panel.list_observation_days()
    first_day = max(panel.first_day, observation_days[0] - 6)
    last_day = min(panel.last_day, observation_days[-1] + 6)
    for layer in layers:
        days = panel.first_day + np.flatnonzero(~np.isnan(layer).all(axis=0))
        if not len(days):
            raise BenchError(
                "Precipitation or temperature is empty in all regions with target values. Fill it in, or --ignore it."
            )
        first_day = max(first_day, days[0])
        last_day = min(last_day, days[-1])
    return derive_periods(int(first_day), int(last_day))


def _covers_periods(panel: Panel, layer: np.ndarray, periods: Periods) -> bool:
    """Return True if the variable passes the coverage check of a run in every period, with a margin."""
    for period in PERIODS:
        first_day, last_day = periods.get_days(period)
        start = first_day - panel.first_day
        block_count = (last_day - first_day + 1) // COVERAGE_WINDOW_DAYS
        blocks = layer[:, start : start + block_count * COVERAGE_WINDOW_DAYS].reshape(-1, COVERAGE_WINDOW_DAYS)
        if np.mean(np.isnan(blocks).mean(axis=1) <= 0.5) < 2 * MIN_COVERAGE:
            return False
    return True


def _list_notes(panel: Panel) -> list[str]:
    if panel.has_us_counties:
        notes = ["Regions are US counties (region_scheme: us-counties). If they are not, use --region-scheme other."]
    else:
        notes = ["Regions are not US counties (region_scheme: other). If they are, use --region-scheme us-counties."]
    if not find_variable("precipitation", panel.weather_variables):
        notes.append("No column is precipitation, so there is no SPI, SPEI or soil water.")
    elif not has_mean_temperature(panel.weather_variables):
        notes.append("No column is mean temperature, nor are there both extremes, so there is no SPEI or soil water.")
    return notes
