"""Sentinel values: the numbers that files use for a missing value."""

import re

import numpy as np
import polars as pl

UNCONDITIONAL_SENTINELS = (-999, -9999)
MAX_MAGNITUDE = 1e15
SENTINEL_FREE_RANGE = (-90, 900)
# Runs of one digit, the limits of the integer types, and large powers of ten.
SENTINEL_PATTERN = r"-?(9{2,}|8{3,}|7{3,}|6{3,})(\.\d{1,2})?|-?3276[678]|6553[45]|-?21474836\d\d|-?10{6,}|-10{3,}|-6999"


def find_sentinel_values(values: pl.Series) -> list[float]:
    """Return the distinct `values` that match SENTINEL_PATTERN."""
    distinct = values.unique().drop_nulls().to_numpy()
    return [value for value in distinct if re.fullmatch(SENTINEL_PATTERN, np.format_float_positional(value, trim="-"))]


def mask_sentinel_values(values: pl.Series) -> pl.Series:
    """Return `values` with null for NaN and for sentinel values.

    As 999.9 is also a valid pressure, most sentinels are masked only if they are far outside the other values' range.
    """
    is_unconditional = values.is_in(pl.Series(UNCONDITIONAL_SENTINELS).cast(values.dtype).implode())
    is_missing = values.is_nan() | is_unconditional | (values.abs() > MAX_MAGNITUDE)
    values = values.set(is_missing.fill_null(False), None)
    sentinels = find_sentinel_values(values.filter(~values.is_between(*SENTINEL_FREE_RANGE)))
    is_sentinel = values.is_in(pl.Series(sentinels, dtype=values.dtype).implode()).fill_null(False)
    other_values = values.filter(~is_sentinel).drop_nulls().to_numpy()
    is_outlier = (values < 2 * other_values.min(initial=0)) | (values > 2 * other_values.max(initial=0))
    return values.set(is_sentinel & is_outlier.fill_null(False), None)
