"""Aligning delayed or infrequent series to the panel's days, as of their publication."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bench.data.builders.region_ids import find_region_indexes
from bench.data.readers.key_encoding import KeyEncoder
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.source import Covariate

DEFAULT_STALE_INTERVALS = 3  # by default, a value is carried forward for this many of the table's median intervals


def align_covariate(
    table: Table, name: str, rule: Covariate, region_keys: Sequence[str], first_day: int, day_count: int
) -> np.ndarray:
    """Return the latest published value of the column `name` on each day, or NaN if there is none or it is stale.

    Returns:
        Shape (region_count, day_count), or (1, day_count) for a table without a region column.
    """
    rows = _read_rows(table, name, region_keys)
    intervals = rows.sort("day").select(pl.col("day").diff().over("region"))["day"].drop_nulls().to_numpy()
    stale_days = rule.stale or DEFAULT_STALE_INTERVALS * int(np.median(intervals) if len(intervals) else 1)
    # The array starts `stale_days` before the panel, because a value from then may still be valid.
    padded_count = stale_days + day_count
    rows = rows.with_columns(pl.col("day") + rule.delay - first_day + stale_days)
    rows = rows.filter(pl.col("day").is_between(0, padded_count, closed="left"))
    values = np.full((len(region_keys) if "fips" in table.columns else 1, padded_count), np.nan, np.float32)
    # Adding 0 turns -0 into 0.
    values[rows["region"].to_numpy(), rows["day"].to_numpy()] = rows[name].to_numpy() + np.float32(0)
    day_indexes = np.arange(padded_count, dtype=np.int32)
    latest_indexes = np.maximum.accumulate(np.where(np.isnan(values), 0, day_indexes), axis=1)
    is_valid = day_indexes - latest_indexes < stale_days
    return np.where(is_valid, np.take_along_axis(values, latest_indexes, axis=1), np.nan)[:, stale_days:]


def _read_rows(table: Table, name: str, region_keys: Sequence[str]) -> pl.DataFrame:
    """Return the column `name` with one row per `region` (an index into `region_keys`) and `day`."""
    key_columns = [key for key in ("fips", "date") if key in table.columns]
    batches = [batch.drop_nulls() for batch in table.read_batches(key_columns, [name])]
    if not any(batch.height for batch in batches):
        raise table.make_error(None, f"{name} has no values. Fill it in, or exclude it with `source.ignore`.")
    rows = pl.concat(batches)
    date_encoder = KeyEncoder(table, "date")
    date_codes = date_encoder.encode_batch(rows)
    rows = rows.with_columns(day=date_encoder.parse_days(allow_monthly=True)[date_codes], region=0)
    if "fips" in key_columns:
        rows = rows.with_columns(region=find_region_indexes(table, rows, region_keys))
        if rows["region"].max() == -1:
            raise table.make_error(
                rows[ROW_NUMBER][0],
                f"none of its regions, such as '{rows['fips'][0]}', has target values. Use the same identifiers.",
            )
    rows = rows.filter(pl.col("region") >= 0).unique(["region", "day", name], keep="first", maintain_order=True)
    remedy = "Keep one of them" if "fips" in key_columns else "Name the region column: --column fips=NAME"
    is_duplicate = ~pl.struct("region", "day").is_first_distinct()
    table.reject_rows(rows, is_duplicate, f"an earlier row has another {name}. {remedy}.")
    return rows
