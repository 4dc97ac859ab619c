"""The `source` section of a task: where its data is, and how to read it."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from bench.core.catalog import Names, StrictModel
from bench.data.variables import INFERRED_ROLES

Role = Literal[
    "region", "date", "target", "precipitation", "temperature", "max-temperature", "min-temperature", "weather",
    "covariate", "static", "latitude", "longitude", "issue-date", "valid-date", "member", "ignored",
]  # fmt: skip
WEATHER_ROLES = (*INFERRED_ROLES, "weather")


def normalize_name(name: str) -> str:
    """Return a column name stripped, in lower case and with underscores for whitespace."""
    return re.sub(r"\s+", "_", name.strip().lower())


def matches_pattern(relative_path: str, pattern: str) -> bool:
    """Match a glob, ignoring case: against `relative_path` if `pattern` has a slash, and otherwise its file name."""
    name = relative_path if "/" in pattern else relative_path.rpartition("/")[2]
    return fnmatchcase(name.lower(), pattern.lower().removeprefix("./"))


def _parse_days(value: object) -> int:
    match = re.fullmatch(r"(\d{1,4})\s*(d|days?|w|weeks?|)", str(value).strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a number of days. Write it like 10d or 2w.")
    return int(match[1]) * (7 if match[2].startswith("w") else 1)


def _replace_none_with_dict(value: Any) -> Any:
    return {} if value is None else value


Days = Annotated[int, BeforeValidator(_parse_days)]


class Covariate(StrictModel):
    """When the values in a covariate table are available.

    Attributes:
        delay: The days from a row's date until its value is published.
        stale: The days for which a published value is carried forward. By default, a few of the table's intervals.
    """

    delay: Days
    stale: Annotated[Days, Field(gt=0)] | None = None


class ColumnRule(StrictModel):
    """How one column is read. A field that is None is inferred from the column's header."""

    role: Role | None = None
    unit: str | None = None
    name: str | None = None  # of the variable, if it differs from the header

    @model_validator(mode="after")
    def _check_unit_applies(self) -> Self:
        if self.unit and self.role not in (*WEATHER_ROLES, "ignored", None):
            raise ValueError(f"only weather is converted, so the role {self.role} takes no unit. Remove the unit.")
        return self


class FileRoles(StrictModel):
    """The column rules, by header, for the files that match any of the glob patterns in `files`."""

    files: Names
    columns: dict[str, ColumnRule]


class Source(StrictModel):
    """The location and layout of a task's data. File names are glob patterns."""

    download: Literal["kaggle", "history", "uscrn", "stations"] | None = None  # used without --data
    path: str | None = None  # or the data directory, relative to the task file
    tables: Names = ("*timeseries*",)
    static: str | None = None  # by default soil_data.csv, if it exists
    stations: str | None = None  # the table of station coordinates, unless the weather rows have them
    reach_km: PositiveFloat = 500.0  # the maximum distance from a station to a region that uses it
    covariates: dict[str, Annotated[Covariate, BeforeValidator(_replace_none_with_dict)]] = Field(default_factory=dict)
    forecasts: str | None = None  # the table of weather forecasts
    forecast_delay: Days = 0  # from a forecast's issue date until it is published
    roles: tuple[FileRoles, ...] = ()
    # The next three apply to all files, and override `roles`.
    columns: dict[str, str] = Field(default_factory=dict)  # canonical name: header in the files
    units: dict[str, str] = Field(default_factory=dict)  # where precipitation is not in mm, or temperature not in °C
    ignore: Names = ()  # columns to exclude
    accept: Names = ()  # columns whose values are correct, although the plausibility checks reject them
    weather: bool = True
    region_scheme: Literal["us-counties", "other"] = "other"

    @property
    def has_us_counties(self) -> bool:
        """True if the region identifiers are county FIPS codes, as they are in every download."""
        return self.region_scheme == "us-counties" or self.download is not None

    def get_column_rules(self, relative_path: str) -> dict[str, ColumnRule]:
        """Return the rules for the file at `relative_path` in the data directory, by normalised header."""
        rules: dict[str, ColumnRule] = {}
        for entry in self.roles:
            if any(matches_pattern(relative_path, pattern) for pattern in entry.files):
                rules |= {normalize_name(header): rule for header, rule in entry.columns.items()}
        for name, header in self.columns.items():
            key = normalize_name(header)
            rules[key] = ColumnRule(name=name, unit=rules.get(key, ColumnRule()).unit)
        return rules | {normalize_name(header): ColumnRule(role="ignored") for header in self.ignore}

    def get_panel_settings(self) -> dict[str, object]:
        """Return the settings that affect the panel built from a set of files, for its cache key."""
        return self.model_dump(exclude={"download", "path"}) | {"counties": self.has_us_counties}
