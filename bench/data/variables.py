"""Inferring the role and unit of precipitation and air temperature variables from their names."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

USDM_MAXIMUM = 5  # the readers accept target values from 0 to this. A task's TargetSpec may narrow the range
# A name is one of these stems, with any qualifiers and a unit. Among variables with one role, the earliest stem wins.
PRECIPITATION_STEMS = (
    "prectot",
    "prectotcorr",
    "prcp",
    "precip",
    "precipitation",
    "rain",
    "rainfall",
    "pr",
    "ppt",
    "tp",
)
TEMPERATURE_STEMS = ("t2m", "t", "temp", "temperature", "tas")
STATISTIC_PATTERN_BY_ROLE = {
    "temperature": "mean|avg|ave|average|",
    "max-temperature": "max|maximum|high|mmx",
    "min-temperature": "min|minimum|low|mmn",
}
QUALIFIERS = "(?:daily|total|sum|amount|air|2m)*"
PRECIPITATION_UNIT = "mm|cm|in|inch|inches|"
TEMPERATURE_UNIT = "(?:deg(?:rees?)?)?(?:c|f|k|celsius|fahrenheit|kelvin)|"
BRACKETED_UNIT = re.compile(r"[\s_]*[(\[\uff08](.*)[)\]\uff09]\s*$")  # full-width parentheses too
TEMPERATURE_ROLES = tuple(STATISTIC_PATTERN_BY_ROLE)
INFERRED_ROLES = ("precipitation", *TEMPERATURE_ROLES)


class _ParsedName(NamedTuple):
    role: str | None
    stem_rank: int
    unit: str  # only one that is attached without brackets


@cache
def _parse_name(variable: str) -> _ParsedName:
    letters = re.sub(r"[\W_]", "", BRACKETED_UNIT.sub("", variable.lower()))
    for rank, stem in enumerate(PRECIPITATION_STEMS):
        if match := re.fullmatch(f"{QUALIFIERS}{stem}{QUALIFIERS}({PRECIPITATION_UNIT})", letters):
            return _ParsedName("precipitation", rank, match[1])
    for role, statistic in STATISTIC_PATTERN_BY_ROLE.items():
        for rank, stem in enumerate(TEMPERATURE_STEMS):
            pattern = f"(?:{statistic}){QUALIFIERS}{stem}|{stem}{QUALIFIERS}(?:{statistic})"
            match = re.fullmatch(f"{QUALIFIERS}({pattern}){QUALIFIERS}({TEMPERATURE_UNIT})", letters)
            if match and match[1] != "t":
                return _ParsedName(role, rank, match[2])
    return _ParsedName(None, 0, "")


def infer_role(variable: str) -> str | None:
    """Return the one of INFERRED_ROLES that the name `variable` implies, or None."""
    return _parse_name(variable).role


def find_variable(role: str, variables: Sequence[str]) -> str | None:
    """Return the preferred name in `variables` for `role`, which is one of INFERRED_ROLES, or None."""
    candidates = [variable for variable in variables if infer_role(variable) == role]
    return min(candidates, key=lambda variable: _parse_name(variable).stem_rank, default=None)


def parse_unit(column_name: str) -> str | None:
    """Return the unit in a name such as `Precip [in]` or `TMAX_F`, or None."""
    bracketed = BRACKETED_UNIT.search(column_name)
    return (bracketed[1].strip() if bracketed else _parse_name(column_name).unit) or None


def has_mean_temperature(variables: Collection[str]) -> bool:
    """Return True if `variables` include the mean temperature or both daily extremes."""
    roles = set(map(infer_role, variables))
    return "temperature" in roles or {"max-temperature", "min-temperature"} <= roles


def compute_mean_temperature(variables: Sequence[str], get_layer: Callable[[str], np.ndarray]) -> np.ndarray | None:
    """Return the mean temperature, with the mean of the daily extremes wherever it is missing.

    Args:
        variables: The available variable names.
        get_layer: Returns a variable's values in °C, of any shape that is the same for all variables.

    Returns:
        An array of that shape, or None unless `has_mean_temperature(variables)`.
    """
    mean, maximum, minimum = (find_variable(role, variables) for role in TEMPERATURE_ROLES)
    if not maximum or not minimum:
        return get_layer(mean) if mean else None
    midrange = (get_layer(maximum) + get_layer(minimum)) / 2
    if mean:
        np.copyto(midrange, get_layer(mean), where=~np.isnan(get_layer(mean)))
    return midrange
