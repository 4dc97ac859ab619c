"""Validation across tables: settings that match no column, the target's scale, and the variables' timing."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import BenchError
from bench.data.builders.leakage import RESIDUAL_VARIANCE_LIMITS, detect_target_leakage
from bench.data.errors import DataError, ErrorCollector, format_options
from bench.data.panel import Panel
from bench.data.readers.columns import VARIABLE_BY_ROLE
from bench.data.readers.tables import Table
from bench.data.readers.units import list_unit_keys
from bench.data.source import Source, normalize_name
from bench.data.variables import USDM_MAXIMUM, has_mean_temperature, infer_role

MAX_SAMPLED_REGIONS = 48
MIN_CONSECUTIVE_FRACTION = 0.1  # of a daily variable's values, that are followed by a value on the next day
MIN_OBSERVATION_COUNT = 26  # to check the target's scale


class VariableError(DataError):
    """Variables are not daily, or leak the target."""

    sparse_variables: Collection[str] = ()  # those that are not daily, in a table whose other weather is


def check_column_settings(
    source: Source, tables: Sequence[Table], weather: Mapping[Table, Sequence[str]], origin: Path
) -> None:
    """Raise for settings in `source` that match no column, because a misspelt name would otherwise have no effect.

    Args:
        source: The settings.
        tables: All tables of the data set.
        weather: The canonical names of each table's weather columns.
        origin: The data's location, for messages.
    """
    column_names = {normalize_name(name) for table in tables for name in (*table.header, *table.columns)}
    unit_keys = {key for table, names in weather.items() for name in names for key in list_unit_keys(table, name)}
    settings = [
        ("--column or `source.columns`", source.columns.values(), column_names),
        ("--ignore or `source.ignore`", source.ignore, column_names | set(map(normalize_name, source.columns))),
        ("--accept or `source.accept`", source.accept, column_names),
        ("--unit or `source.units`", source.units, unit_keys | set(map(normalize_name, source.ignore))),
    ]
    recognized_names = column_names | set(VARIABLE_BY_ROLE.values())
    errors = ErrorCollector()
    for setting, names, valid_names in settings:
        for name in names:
            if normalize_name(name) not in valid_names:
                needs_weather = valid_names is not column_names and normalize_name(name) in recognized_names
                suffix = " of weather" if needs_weather else ""
                errors.add(BenchError(f"No table in {origin} has a column {name}{suffix}. Correct {setting}."))
    for entry in source.roles:
        # The rules' object identity shows which tables the entry's patterns matched.
        rule_ids = {id(rule) for rule in entry.columns.values()}
        matched_tables = [table for table in tables if rule_ids & set(map(id, table.rules.values()))]
        headers = {normalize_name(header) for table in matched_tables for header in table.header}
        for name, rule in entry.columns.items():
            if matched_tables and normalize_name(name) not in headers and rule.role != "ignored":
                errors.add(
                    matched_tables[0].make_error(None, f"it has no column {name}. Correct --role or `source.roles`.")
                )
    errors.raise_if_any()


def describe_unknown_roles(weather: Mapping[Table, Sequence[str]]) -> str | None:
    """Return a message if precipitation or temperature is absent, and a column without a role may contain it."""
    variables = [name for names in weather.values() for name in names]
    absent_roles = []
    if "precipitation" not in map(infer_role, variables):
        absent_roles.append("precipitation")
    if not has_mean_temperature(variables):
        absent_roles.append("temperature")
    file_by_header = {
        table.get_header(name) or name: table.display_name
        for table, names in weather.items()
        for name in names
        if not infer_role(name) and not table.get_rule(name).role
    }
    if not absent_roles or not file_by_header:
        return None
    first_header = next(iter(file_by_header))
    example = format_options("--role", [f"{first_header}={absent_roles[0]}"])
    return (
        f"{file_by_header[first_header]}: no column is recognised as {' or '.join(absent_roles)}, which the drought"
        f" indices need. State which of {', '.join(file_by_header)} it is, as in {example}."
        " Temperature may also be a pair of max-temperature and min-temperature. If the data has none, confirm with:"
        f" {format_options('--role', [f'{header}=weather' for header in file_by_header])}"
    )


def check_target_scale(observations: np.ndarray, table: Table, source: Source) -> None:
    """Raise if the target in `table` looks like a fraction, unless `source.accept` names it.

    A region that never exceeds D0 often has the value 0. A fraction such as soil moisture almost never does.
    """
    header = table.get_header("score")
    if not header:
        return
    is_accepted = not {"score", normalize_name(header)}.isdisjoint(map(normalize_name, source.accept))
    if is_accepted or np.nanmax(observations) > 1:
        return
    values = observations[~np.isnan(observations)]
    if len(values) >= MIN_OBSERVATION_COUNT and np.mean(values % 1 == 0) < 0.02:
        raise table.make_error(
            None,
            f"{header} ranges from {values.min():.3g} to {values.max():.3g}, which is unlike a USDM score: that is 0"
            f" without drought, and 1 to {USDM_MAXIMUM} for D0 to D4. Convert it to that scale. If it is on that scale,"
            f" use {format_options('--accept', [header])} or `source.accept`.",
        )


def check_variables(panel: Panel, table_by_variable: Mapping[str, Table]) -> None:
    """Raise a VariableError for weather in `panel` that is not daily, and for variables that leak the target."""
    varying_regions = np.flatnonzero((np.abs(np.diff(panel.observations)) > 0).any(axis=1))
    region_indexes = _subsample_regions(varying_regions)
    observations = panel.observations[region_indexes]
    offset = panel.first_observation_day - panel.first_day
    sparse_variables = [name for name in panel.weather_variables if not _is_daily(panel.get_layer(name))]
    messages = []
    for name in panel.variables:
        table = table_by_variable[name]
        ignore_option = format_options("--ignore", [table.get_header(name.lower()) or name])
        alternative = f"exclude it with the role `ignored`, or {ignore_option} for `bench tasks new`."
        if name in sparse_variables:
            messages.append(
                f"{table.display_name}: {name} is not daily, so its publication delay is unknown. A row that covers"
                " days after its date leaks them. Provide daily rows; or state the delay, with"
                f" `source.covariates: {{FILE: {{delay: 7d}}}}` or --covariate FILE=7d; or {alternative}"
            )
        elif leakage := detect_target_leakage(panel.get_layer(name)[region_indexes, offset:], observations):
            remedy = "Lengthen its delay" if name in panel.covariates else "Remove it"
            messages.append(
                f"{table.display_name}: target leakage: column '{name}' explains {leakage.explained_fraction:.0%} of"
                f" the target's residual variance at horizon {leakage.horizon} (limit"
                f" {RESIDUAL_VARIANCE_LIMITS[0]:.0%}), as an interpolated or shifted target does. {remedy}, or"
                f" {alternative}"
            )
    if messages:
        daily_tables = [table_by_variable[name] for name in panel.weather_variables if name not in sparse_variables]
        error = VariableError(*messages)
        error.sparse_variables = [name for name in sparse_variables if table_by_variable[name] in daily_tables]
        raise error


def _subsample_regions(array: np.ndarray) -> np.ndarray:
    """Return up to MAX_SAMPLED_REGIONS evenly spaced items along the first axis."""
    step = max(int(np.ceil(len(array) / MAX_SAMPLED_REGIONS)), 1)
    return array[::step]


def _is_daily(layer: np.ndarray) -> bool:
    is_present = ~np.isnan(_subsample_regions(layer))
    consecutive_count = (is_present[:, 1:] & is_present[:, :-1]).sum()
    return bool(consecutive_count >= MIN_CONSECUTIVE_FRACTION * (is_present.sum() - len(is_present)))
