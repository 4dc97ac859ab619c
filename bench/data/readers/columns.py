"""Mapping a table's headers to canonical column names, by the task's rules or else by known aliases."""

import re
from collections.abc import Mapping, Sequence

from bench.data.source import ColumnRule, normalize_name
from bench.data.variables import BRACKETED_UNIT, INFERRED_ROLES, infer_role

# Canonical names that must all be present, each with its aliases in order of preference.
AliasGroup = Mapping[str, Sequence[str]]

CORE_COLUMNS = ("fips", "date", "score")
REGION_ALIASES = (
    *("county_fips", "geoid", "region", "region_id", "county", "district", "station", "site", "location", "id"),
    *("place", "station_id", "areaofinterest", "huc", *(f"huc{digits}" for digits in range(2, 13, 2))),
    *("name", "stateabbreviation", "state"),
)
YEAR = "#year"
MONTH = "#month"
DAY = "#day"
DAY_OF_YEAR = "#day of year"
DATE_COMPONENT_ALIASES = {
    YEAR: ("year", "yr", "yyyy"),
    MONTH: ("month", "mo", "mon", "mm"),
    DAY: ("day", "dy", "dd"),
    DAY_OF_YEAR: ("doy", "yday", "jday", "julian_day", "day_of_year", "dayofyear"),
}
# In order of preference. The last ones are monthly, and are recognised so that the error message can say so.
DATE_ALIAS_GROUPS: tuple[AliasGroup, ...] = (
    {"date": ("date", "mapdate", "datetime", "timestamp")},
    {component: DATE_COMPONENT_ALIASES[component] for component in (YEAR, MONTH, DAY)},
    {YEAR: DATE_COMPONENT_ALIASES[YEAR], DAY_OF_YEAR: (*DATE_COMPONENT_ALIASES[DAY_OF_YEAR], "day")},
    {"date": ("day", "time", "releasedate", "validstart", "week_start", "yr_mon", "year_month", "yearmonth")},
    {component: DATE_COMPONENT_ALIASES[component] for component in (YEAR, MONTH)},
)
KEY_ALIASES = {
    "fips": ("fips", *REGION_ALIASES),
    "issued": ("issued", "issue_date", "issue", "init", "init_date", "init_time", "reference_time"),
    "valid": ("valid", "valid_date", "valid_time"),
    "member": ("member", "ensemble_member", "realization"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "long", "lng"),
}
CALENDAR_COLUMNS = (
    *(alias for aliases in DATE_COMPONENT_ALIASES.values() for alias in aliases),
    *("week", "weekday", "dayofweek", "day_of_week", "week_of_year", "quarter", "season", "hour", "hr", "time"),
    *("mapdate", "releasedate", "validstart", "validend", "week_start", "week_end"),
    *("system:index", "system:time_start"),
)
LOCATION_COLUMNS = (
    *("lat", "lon", "x", "y", "elevation", "elev", "altitude", "statefp", "countyfp", "state_fips"),
    *REGION_ALIASES,
)
INDEX_COLUMN_PATTERN = r"|unnamed:_\d+|index|level_0|__index_level_\d+__"
USDM_COLUMN_PATTERN = r"d[0-4]|none|dsci|statisticformatid|usdmlevel(id)?|areacurrent(percent)?"
KEY_BY_ROLE = {
    "region": "fips",
    "latitude": "lat",
    "longitude": "lon",
    "issue-date": "issued",
    "valid-date": "valid",
    "member": "member",
}
VARIABLE_BY_ROLE = {
    "precipitation": "prectot",
    "temperature": "t2m",
    "max-temperature": "t2m_max",
    "min-temperature": "t2m_min",
}
NO_RULE = ColumnRule()


def apply_rule(header: str, rule: ColumnRule) -> str:
    """Return the canonical name of the column `header`. Later steps infer a variable's role from this name alone."""
    name = normalize_name(rule.name or header)
    if rule.role in KEY_BY_ROLE:
        return KEY_BY_ROLE[rule.role]
    if rule.role == "target" and not re.fullmatch(USDM_COLUMN_PATTERN, name):
        return "score"
    if rule.role in INFERRED_ROLES and infer_role(name) != rule.role:
        return VARIABLE_BY_ROLE[rule.role]
    if rule.role in ("weather", "covariate", "static") and name in CORE_COLUMNS:
        return f"{name}_other"
    if infer_role(name):
        name = BRACKETED_UNIT.sub("", name)
        return f"{name}_other" if rule.role == "weather" else name
    return "" if re.fullmatch(INDEX_COLUMN_PATTERN, name) and not rule.role else name


def resolve_column_names(headers: Sequence[str], rules: Mapping[str, ColumnRule]) -> list[str]:
    """Return the canonical name for each of `headers`, or "" to skip it. `rules` is keyed by normalised header."""
    column_rules = [rules.get(normalize_name(header), NO_RULE) for header in headers]
    names = [apply_rule(header, rule) for header, rule in zip(headers, column_rules, strict=True)]
    roles = [rule.role for rule in column_rules]
    if roles.count("date") == 1:
        names[roles.index("date")] = "date"
    # A rule that assigns a core name overrides another column that has this name by default.
    assigned = set(CORE_COLUMNS) & {
        name for name, rule in zip(names, column_rules, strict=True) if rule.role != "ignored" and rule is not NO_RULE
    }
    names = [
        "" if name in assigned and rule is NO_RULE else name for name, rule in zip(names, column_rules, strict=True)
    ]

    def apply_aliases(groups: Sequence[AliasGroup], eligible_roles: set[str | None]) -> list[str]:
        candidates = [
            name for name, role in zip(names, roles, strict=True) if role in eligible_roles or role in KEY_BY_ROLE
        ]
        name_by_alias = _match_aliases(groups, candidates)
        return [name_by_alias.get(name, name) for name in names]

    names = apply_aliases(DATE_ALIAS_GROUPS, {"date"} if "date" in roles else {None})
    for key, aliases in KEY_ALIASES.items():
        # Ignoring the region column must not promote the next alias, such as a station's name.
        names = apply_aliases([{key: aliases}], {None, "ignored"} if key == "fips" else {None})
    return ["" if role == "ignored" else name for name, role in zip(names, roles, strict=True)]


def _match_aliases(groups: Sequence[AliasGroup], candidates: Sequence[str]) -> dict[str, str]:
    """Return the canonical names by alias, for the first group that `candidates` cover completely."""
    for group in groups:
        matches = {name: [alias for alias in aliases if alias in candidates] for name, aliases in group.items()}
        if all(matches.values()):
            return {aliases[0]: name for name, aliases in matches.items()}
    return {}


def is_weather_column(name: str) -> bool:
    """Return False for the canonical names of keys, targets and metadata."""
    is_metadata = name in (*CALENDAR_COLUMNS, *LOCATION_COLUMNS, *CORE_COLUMNS) or name.endswith("_attributes")
    return not is_metadata and not re.fullmatch(USDM_COLUMN_PATTERN, name)
