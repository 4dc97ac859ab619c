"""Determining a panel's regions and their identifiers. Tables are joined on a key that ignores leading zeros."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bench.data.readers.coordinates import STATION_ALIASES
from bench.data.readers.key_encoding import KeyEncoder, get_region_sort_key, normalize_region_id
from bench.data.readers.series import TimeSeries
from bench.data.readers.tables import Table
from bench.data.regions import get_state

DEFAULT_REGION_ID = "all"  # where no table has a region column


def resolve_regions(all_series: Sequence[TimeSeries], has_us_counties: bool) -> list[str]:
    """Return the sorted join keys of all regions.

    If there is only one region, it is assigned in place to each series without a region column, and to a single
    station without coordinates.
    """
    for series in all_series:
        if "fips" not in series.table.columns and len(series.region_ids) == 1:  # coordinates, not an identifier
            series.region_ids = []
    target_regions = {key for series in all_series if series.has_target for key in series.region_ids}
    for series in all_series:
        is_single_station = len(series.region_ids) == 1 and series.region_header in STATION_ALIASES
        # A county's location is known, so a station needs coordinates to show that it is near.
        if is_single_station and not series.has_target and len(target_regions) <= 1 and not has_us_counties:
            series.region_ids = []
    keys = sorted({key for series in all_series for key in series.region_ids}, key=get_region_sort_key)
    keys = keys or [DEFAULT_REGION_ID]
    weather_series = [series for series in all_series if series.region_ids and series.variables]
    weather_regions = {key for series in weather_series for key in series.region_ids}
    if target_regions and weather_regions and target_regions.isdisjoint(weather_regions):
        raise weather_series[0].table.make_error(
            None,
            f"no region with target values has weather: it names '{weather_series[0].region_ids[0]}', and the target"
            f" '{min(target_regions)}'. Use the same identifiers. If these are stations, they need coordinates: lat"
            " and lon in their rows, or a table named in `source.stations`. To use one station for the only region,"
            " --ignore its column.",
        )
    for series in all_series:
        if not series.region_ids:
            if len(keys) > 1:
                remedy = "Add one, or name it: --column fips=NAME, or `source.columns`."
                raise series.table.make_error(
                    None, f"it has no region column, and there are {len(keys)} regions. {remedy}"
                )
            series.region_ids = keys
            series.region_row_numbers = [0]
    return keys


def find_region_indexes(table: Table, rows: pl.DataFrame, region_keys: Sequence[str]) -> np.ndarray:
    """Return the index in `region_keys` of the region in each of `rows`, or -1 for an unknown region."""
    encoder = KeyEncoder(table, "fips")
    codes = encoder.encode_batch(rows)
    index_by_key = {key: index for index, key in enumerate(region_keys)}
    return np.asarray(np.array([index_by_key.get(key, -1) for key in encoder.parse_region_ids()])[codes])


def format_region_ids(keys: Sequence[str], all_series: Sequence[TimeSeries], has_us_counties: bool) -> list[str]:
    """Return the identifier for each join key: a five-digit FIPS code, or else its longest spelling in the tables."""
    id_by_key = {key: key for key in keys}
    for series in all_series:
        digits_by_key: dict[str, str] = {}
        for text, row_number in zip(series.raw_region_ids, series.region_row_numbers, strict=False):
            key = normalize_region_id(text)
            if key not in id_by_key:
                continue
            if has_us_counties and not get_state(key):
                raise series.table.make_error(
                    row_number,
                    f"'{text}' is not a US county's FIPS code. Correct it, or set `source.region_scheme: other`.",
                )
            digits = text.strip().partition(".")[0]
            if not has_us_counties and key.isdecimal() and digits.lstrip("0") == key.lstrip("0"):
                if digits_by_key.setdefault(key, digits) != digits:
                    raise series.table.make_error(
                        row_number,
                        f"'{digits_by_key[key]}' and '{digits}' differ only in leading zeros."
                        " Use one spelling for one region, or give two regions distinct identifiers.",
                    )
                id_by_key[key] = max(id_by_key[key], digits, key=len)
    return [key.zfill(5) if has_us_counties and key.isdecimal() else id_by_key[key] for key in keys]
