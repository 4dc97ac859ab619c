"""Inferring the purpose of each file in a user's data directory."""

import glob
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, require_choice
from bench.data.errors import ErrorCollector, format_options
from bench.data.readers.columns import DATE_COMPONENT_ALIASES, YEAR
from bench.data.readers.coordinates import open_station_table, read_coordinates
from bench.data.readers.discovery import TABLE_SUFFIXES, find_backup_copies, is_table_file, list_files
from bench.data.readers.key_encoding import normalize_region_id
from bench.data.readers.series import list_variables
from bench.data.readers.tables import NoHeaderError, Table, format_sheet_note
from bench.data.readers.usdm import open_dated_table
from bench.data.source import ColumnRule, Source, normalize_name

TARGET_ALIASES = ("drought_score", "usdm", "drought", "drought_level", "drought_class")
UNSUPPORTED_SUFFIX_PATTERN = (
    r"\.(xls[mb]?|ods|numbers|nc4?|h5|hdf5?|gr[i]?b2?|tiff?|dat|dly|dta|sav|rds|rdata|mat|feather|zip|dbf)"
)
DOCUMENTATION_PATTERN = r"(?i)(read.?me|licen[cs]e|notes?|citation|requirements).*\.txt"
MAX_DEPTH = 12


@dataclass
class SchemaInference:
    """The classification of a data set's files, each named by its path relative to the data directory."""

    options: Source  # the command line's column settings
    delays: dict[str, str]  # of covariates, by file
    file_descriptions: dict[str, str] = field(default_factory=dict)  # the inferred purpose of every file
    errors: ErrorCollector = field(default_factory=ErrorCollector)
    tables: dict[str, Table] = field(default_factory=dict)  # of the files that are used
    weather_columns: dict[Table, list[str]] = field(default_factory=dict)  # for every table with dates
    covariate_columns: dict[Table, list[str]] = field(default_factory=dict)
    series_files: list[str] = field(default_factory=list)
    covariate_files: dict[str, dict[str, str]] = field(default_factory=dict)
    forecast_file: str | None = None
    undated_files: list[str] = field(default_factory=list)
    coordinate_tables: dict[str, Table] = field(default_factory=dict)
    coordinate_ids: dict[str, set[str]] = field(default_factory=dict)  # the identifiers in each of those tables
    target_region_ids: set[str] = field(default_factory=set)  # from the first batch of each table with the target
    weather_region_ids: set[str] = field(default_factory=set)  # and of each without it

    def resolve_source(self) -> dict[str, Any]:
        """Select the station and static tables, and return the file patterns of the task's `source` section."""
        station_file = self._select_station_file()
        static_file = self._select_static_file()
        settings = {
            "tables": list(map(self.get_pattern, self.series_files)),
            "static": static_file and self.get_pattern(static_file),
            "stations": station_file and self.get_pattern(station_file),
            "forecasts": self.forecast_file and self.get_pattern(self.forecast_file),
            "covariates": {self.get_pattern(name): rule for name, rule in self.covariate_files.items()},
        }
        return {key: value for key, value in settings.items() if value}

    def get_pattern(self, name: str) -> str:
        """Return a glob for the file `name`, anchored with ./ if it would also match a file in a subdirectory."""
        is_ambiguous = any(other_name.endswith(f"/{name}") for other_name in self.file_descriptions)
        return glob.escape(f"./{name}" if is_ambiguous else name)

    def classify_file(self, path: Path, name: str, display_name: str) -> None:
        """Record the purpose of the file at `path`, whose relative path is `name`. Raises if it cannot be used."""
        alternative = f"or exclude it with {format_options('--ignore', [name])}"
        rules = self.options.get_column_rules(name)
        if re.fullmatch(UNSUPPORTED_SUFFIX_PATTERN, path.suffix.lower()):
            raise BenchError(
                f"{display_name}: {path.suffix} files are not read. Save it as CSV, xlsx or Parquet, {alternative}."
            )
        if path.name == "SIMULATED":
            self.file_descriptions[name] = "the marker of simulated data"
        elif path.suffix.lower() not in TABLE_SUFFIXES or re.fullmatch(DOCUMENTATION_PATTERN, path.name):
            self.file_descriptions[name] = "nothing: it is not a table"
        elif self.forecast_file is None and (table := _try_open_table(path, ["issued", "valid"], rules, display_name)):
            self.forecast_file = name
            self.file_descriptions[name] = "weather forecasts"
            self.tables[name] = table
        elif table := _try_open_dated_table(path, rules, display_name):
            self._add_dated_table(path, name, table)
        elif table := _try_open_undated_table(path, rules, display_name):
            self.undated_files.append(name)
            self.tables[name] = table
            with suppress(BenchError):
                self.coordinate_tables[name] = open_station_table(path, rules, display_name)
                self.coordinate_ids[name] = set(read_coordinates(self.coordinate_tables[name]))
        else:
            raise BenchError(
                f"{display_name}{format_sheet_note(path)}: it has no date column that is recognised, nor one row per"
                f" region. Name them with --column date=NAME and --column fips=NAME, {alternative}."
            )

    def _add_dated_table(self, path: Path, name: str, table: Table) -> None:
        delay = self.delays.get(name, self.delays.get(path.name))
        self.tables[name] = table
        weather, covariates = list_variables(table, self.options.ignore, bool(delay))
        self.weather_columns[table] = weather
        self.covariate_columns[table] = covariates
        self.file_descriptions[name] = self._describe_contents(table) + format_sheet_note(path)
        if delay is not None:
            self.covariate_files[name] = {"delay": delay}
        if table.has_target or weather:
            region_ids = self.target_region_ids if table.has_target else self.weather_region_ids
            region_ids.update(_sample_region_ids(table))
            self.series_files.append(name)

    def _describe_contents(self, table: Table) -> str:
        presence = {
            "target": table.has_target,
            "weather": self.weather_columns[table],
            "covariates": self.covariate_columns[table],
        }
        contents = [content for content, is_present in presence.items() if is_present]
        if not contents:
            raise table.make_error(
                None, "it has neither the target nor weather. Add --column score=NAME, or --ignore it."
            )
        if region_header := table.get_header("fips"):
            scope = f"by {region_header}"
        elif {"lat", "lon"} <= set(table.columns):
            scope = "by lat and lon"
        else:
            scope = "for all regions" if contents == ["covariates"] else "of the only region"
        return f"{' and '.join(contents)} {scope}"

    def _select_station_file(self) -> str | None:
        """Return the first table with coordinates for identifiers that have weather and no target."""
        for name, identifiers in self.coordinate_ids.items():
            if self.target_region_ids <= identifiers:  # the regions' own table
                continue
            if identifiers & (self.weather_region_ids - self.target_region_ids):
                self.undated_files.remove(name)
                self.tables[name] = self.coordinate_tables[name]
                self.file_descriptions[name] = "the stations' coordinates"
                return name
        return None

    def _select_static_file(self) -> str | None:
        preferred = [name for name in self.undated_files if Path(name).name.lower().startswith(("soil", "static"))]
        candidates = preferred or self.undated_files
        if not candidates:
            return None
        if len(candidates) > 1:
            raise BenchError(
                f"{' and '.join(candidates[:2])} could both be the static table."
                " Start the correct one's name with 'static'."
            )
        static_file = candidates[0]
        for name in self.undated_files:
            if name == static_file:
                self.file_descriptions[name] = "static columns"
            else:
                self.file_descriptions[name] = f"nothing: {static_file} is the static table"
                del self.tables[name]
        return static_file


def infer_schema(data: Path, root: Path, options: Source, delays: Mapping[str, str]) -> SchemaInference:
    """Classify every file. Errors in single files are collected in the result, unless no time series remains.

    Args:
        data: A directory, a zip archive or a single table.
        root: The directory that holds the unpacked contents of `data`.
        options: The command line's column settings. `options.ignore` may name files too.
        delays: The publication delay of each covariate file, such as "10d".
    """
    is_single_table = is_table_file(data)
    paths = [data] if is_single_table else list_files(root, MAX_DEPTH)
    name_by_path = {path: path.relative_to(root).as_posix() for path in paths}
    file_names = {*name_by_path.values(), *(path.name for path in paths)}
    ignored_columns = tuple(name for name in options.ignore if name not in file_names)
    schema = SchemaInference(options.model_copy(update={"ignore": ignored_columns}), dict(delays))
    for name in delays:
        with schema.errors.collect_errors():
            require_choice("file for --covariate", name, file_names)
    copies = find_backup_copies([path for path in paths if path.suffix], root)
    for path, name in name_by_path.items():
        if name in options.ignore or path.name in options.ignore:
            schema.file_descriptions[name] = "nothing: --ignore names it"
        elif path in copies:
            schema.file_descriptions[name] = "nothing: it is a copy"
        else:
            with schema.errors.collect_errors():
                schema.classify_file(path, name, str(data if is_single_table else data / name))
    if not schema.series_files:
        schema.errors.raise_if_any()
        raise BenchError(f"No table in {data} has a date column. Name it: --column date=NAME.")
    return schema


def _try_open_table(
    path: Path, keys: Sequence[str], rules: Mapping[str, ColumnRule], display_name: str
) -> Table | None:
    with suppress(NoHeaderError):
        return Table(path, keys, rules, display_name)
    return None


def _try_open_dated_table(path: Path, rules: Mapping[str, ColumnRule], display_name: str) -> Table | None:
    with suppress(NoHeaderError):
        table = open_dated_table(path, rules, display_name)
        aliases = [name for name in TARGET_ALIASES if name in table.columns and name not in rules]
        has_target_rule = any(
            rule.role == "target" or normalize_name(rule.name or "") == "score" for rule in rules.values()
        )
        if aliases and not table.has_target and not has_target_rule:
            return open_dated_table(path, {**rules, aliases[0]: ColumnRule(role="target")}, display_name)
        return table
    return None


def _try_open_undated_table(path: Path, rules: Mapping[str, ColumnRule], display_name: str) -> Table | None:
    """Open a table with a row per region. Raises if its rows are periods without a recognised date column."""
    table = _try_open_table(path, ["fips"], rules, display_name)
    if table and not _has_repeated_regions(table):
        return table
    for year_alias in DATE_COMPONENT_ALIASES[YEAR]:
        if yearly_table := _try_open_table(path, [year_alias], rules, display_name):
            examples = ", ".join([header for header in yearly_table.header if normalize_name(header) != year_alias][:4])
            raise yearly_table.make_error(
                None,
                "it has a year and no month or day, as in a wide layout with a column per season or month"
                f" ({examples}). The expected layout is long: a row per date, such as `2017-07,0.3` under the header"
                " `date,ONI`. Date a season by its last month. If a column holds the month, name it with"
                " --column month=NAME.",
            )
    if table:
        date_headers = [header for header in table.header if re.search("date|day|time|week", normalize_name(header))]
        option = format_options("--column", [f"date={date_headers[0] if date_headers else 'NAME'}"])
        raise table.make_error(
            None, f"it has many rows per region, and no date column that is recognised. Add {option}."
        )
    return None


def _sample_region_ids(table: Table) -> set[str]:
    """Return the normalised region identifiers in the first batch."""
    if "fips" not in table.columns:
        return set()
    batch = next(Table.read_batches(table, ["fips"], []), None)  # the base method, which derives no target
    return set() if batch is None else set(map(normalize_region_id, batch["fips"].unique()))


def _has_repeated_regions(table: Table) -> bool:
    region_ids: set[str] = set()
    row_count = 0
    for batch in table.read_batches(["fips"], []):
        region_ids.update(batch["fips"])
        row_count += batch.height
        if row_count > 2 * len(region_ids):  # a few duplicates are reported, by row, when the table is read
            return True
    return False
