"""The `source.roles` section of a new task file: each column's role, unit and typical value after conversion."""

from dataclasses import dataclass
from typing import Any

import polars as pl
import yaml

from bench.data.builders.forecasts import list_predictors
from bench.data.readers.columns import KEY_BY_ROLE, apply_rule
from bench.data.readers.tables import Table
from bench.data.readers.units import UnitConverter, get_unit, is_temperature
from bench.data.readers.usdm import UsdmTable
from bench.data.source import WEATHER_ROLES, ColumnRule, Source, normalize_name
from bench.data.variables import USDM_MAXIMUM, infer_role, parse_unit
from bench.protocol.schema_inference import SchemaInference

ROLE_BY_KEY = {key: role for role, key in KEY_BY_ROLE.items()}


@dataclass
class ColumnDescription:
    """The description of one column, for the task file and the terminal."""

    header: str
    name: str  # canonical
    role: str
    unit: str
    is_explicit: bool  # whether a command-line option specified its rule
    settings: dict[str, str]  # the rule's fields other than the role
    typical_value: str = ""

    def get_rule(self) -> dict[str, str]:
        """Return the fields of the column's ColumnRule."""
        return {"role": self.role} if self.role == "ignored" else {"role": self.role, **self.settings}


@dataclass
class FileGroup:
    """Files whose columns have the same names and roles. `table` is that of the first file."""

    files: list[str]
    patterns: list[str]
    table: Table
    columns: list[ColumnDescription]

    def get_entry(self) -> dict[str, Any]:
        """Return the group's entry in `source.roles`."""
        return {"files": self.patterns, "columns": {column.header: column.get_rule() for column in self.columns}}


def group_files(schema: SchemaInference) -> list[FileGroup]:
    """Group the tables of `schema` whose column descriptions are equal."""
    groups: dict[str, FileGroup] = {}
    for name, table in schema.tables.items():
        roles = _assign_roles(schema, name)
        columns = [
            _describe_column(table, header, column_name, roles.get(column_name, "ignored"), schema.options)
            for header, column_name in zip(table.header, table.names, strict=True)
            if header.strip()
        ]
        group = groups.setdefault(repr(columns), FileGroup([], [], table, columns))
        group.files.append(name)
        group.patterns.append(schema.get_pattern(name))
    return list(groups.values())


def _assign_roles(schema: SchemaInference, file_name: str) -> dict[str, str]:
    """Return the role of each column that is read, by its canonical name."""
    table = schema.tables[file_name]
    keys = ["fips", "lat", "lon"]
    roles: dict[str, Any] = {}
    weather = schema.weather_columns.get(table, [])
    if file_name == schema.forecast_file:
        keys += ["issued", "valid", "member"]
        weather = list_predictors(table)
    elif file_name in schema.undated_files:
        roles |= dict.fromkeys(table.list_numeric_columns(), "static")
    elif table in schema.weather_columns:
        roles |= {name: "date" for name in table.names if name == "date" or name.startswith("#")}
        roles |= dict.fromkeys(table.list_target_columns() if isinstance(table, UsdmTable) else ["score"], "target")
        roles |= dict.fromkeys(schema.covariate_columns[table], "covariate")
    roles |= {name: infer_role(name) or "weather" for name in weather}
    return roles | {key: ROLE_BY_KEY[key] for key in keys}


def _describe_column(table: Table, header: str, name: str, role: str, options: Source) -> ColumnDescription:
    rule = table.rules.get(normalize_name(header), ColumnRule())
    settings = {}
    unit = get_unit(table, name, options) if role in WEATHER_ROLES else None
    if unit:
        settings["unit"] = unit
    implied_name = apply_rule(header, ColumnRule.model_validate({"role": role}))
    if rule.name and name not in ("date", implied_name):
        settings["name"] = rule.name
    display_unit = f"USDM, 0 to {USDM_MAXIMUM}" if name == "score" else unit or parse_unit(header) or ""
    return ColumnDescription(header, name, role, display_unit, rule != ColumnRule(), settings)


def add_typical_values(group: FileGroup, options: Source) -> None:
    """Set each column's typical value: the mean of the first batch if it is numeric, and otherwise its first value."""
    table = group.table
    list_numeric_columns = [
        column.name for column in group.columns if column.role in (*WEATHER_ROLES, "covariate", "static")
    ]
    has_target = any(column.role == "target" for column in group.columns)
    key_columns = [key for key in ("fips", "date") if key in table.columns and has_target]
    batch = None
    if list_numeric_columns or key_columns:
        batch = next(
            table.read_batches(key_columns, [*list_numeric_columns, "score"] if has_target else list_numeric_columns),
            None,
        )
    for column in group.columns:
        if batch is not None and column.role == "target":
            column.typical_value = _format_mean(batch["score"], "" if column.name == "score" else "as the target")
        elif batch is not None and column.role in WEATHER_ROLES:
            converter = UnitConverter(table, column.name, options)
            column.typical_value = _format_mean(converter.convert_batch(batch), _get_converted_unit(converter))
        elif batch is not None and column.name in list_numeric_columns:
            column.typical_value = _format_mean(batch[column.name], "")
        elif not column.typical_value:
            cell = table.get_first_cell(table.header.index(column.header))
            column.typical_value = "".join(filter(str.isprintable, cell))[:30]


def _get_converted_unit(converter: UnitConverter) -> str:
    if not converter.unit:
        return ""
    return "°C" if is_temperature(converter.role, converter.unit) else "mm a day"


def _format_mean(values: pl.Series, unit: str) -> str:
    if not values.count():
        return "empty in the first rows"
    return f"mean {values.drop_nulls().to_numpy().mean():.4g} {unit}".strip()


def format_roles(groups: list[FileGroup]) -> str:
    """Return the YAML of `source.roles`, with a line per column and its typical value as a comment."""
    yaml_lines = ["  roles:  # a run reads the columns as stated here"]
    for group in groups:
        yaml_lines += [f"  - files: {_format_flow_yaml(group.patterns)}", "    columns:"]
        for column in group.columns:
            setting = _format_flow_yaml({column.header: column.get_rule()})[1:-1]
            unit_comments = [] if "unit" in column.get_rule() else [column.unit]
            comment = "; ".join(filter(None, [*unit_comments, column.typical_value]))
            yaml_lines.append(f"      {setting}  # {' '.join(comment.split())}" if comment else f"      {setting}")
    return "\n".join(yaml_lines) + "\n"


def _format_flow_yaml(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**9).strip()
