"""Exports of the US Drought Monitor (USDM), read as tables with the target column "score"."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bench.data.readers.key_encoding import KeyEncoder
from bench.data.readers.tables import ROW_NUMBER, Table
from bench.data.source import ColumnRule
from bench.data.variables import USDM_MAXIMUM

AREA_COLUMNS = ["d0", "d1", "d2", "d3", "d4"]
FORMAT_COLUMN = "statisticformatid"  # 1 is cumulative, 2 categorical
CATEGORY_COLUMN = "usdmlevel"
CATEGORY_AREA_COLUMN = "areacurrentpercent"
ROUNDING_TOLERANCE = 2  # percentage points
NOT_PERCENTAGES_MESSAGE = "are not percentages. Export the statistics by percent of area."


def open_dated_table(path: Path, rules: Mapping[str, ColumnRule], display_name: str = "") -> Table:
    """Open a table with a date column, as a UsdmTable if it has an export's columns and no target column."""
    table = Table(path, ["date"], rules, display_name)
    if not table.has_target:
        for table_class, required_columns in (
            (WideAreaTable, AREA_COLUMNS),
            (LongAreaTable, [CATEGORY_COLUMN, CATEGORY_AREA_COLUMN]),
            (DsciTable, ["dsci"]),
        ):
            if set(required_columns) <= set(table.columns):
                return table_class(path, ["date"], rules, display_name)
    return table


class UsdmTable(Table):
    """A table whose target is derived from other columns."""

    has_target = True

    def list_target_columns(self) -> list[str]:
        """Return the canonical names of the columns from which the target is derived."""
        raise NotImplementedError


class RowwiseUsdmTable(UsdmTable):
    """An export with one row per region and date."""

    def compute_target(self, batch: pl.DataFrame) -> pl.Expr:
        """Return the expression for the target of each row in `batch`."""
        raise NotImplementedError

    def read_batches(
        self, text_columns: Sequence[str], list_numeric_columns: Sequence[str], dtype: Any = pl.Float32
    ) -> Iterator[pl.DataFrame]:
        weather = [name for name in list_numeric_columns if name != "score"]
        for batch in super().read_batches(text_columns, [*self.list_target_columns(), *weather], pl.Float64):
            target = self.compute_target(batch).round(4).cast(dtype)
            yield batch.select(ROW_NUMBER, *text_columns, *(batch[name].cast(dtype) for name in weather), score=target)


class DsciTable(RowwiseUsdmTable):
    """An export of the Drought Severity and Coverage Index, which is 100 times the target."""

    def list_target_columns(self) -> list[str]:
        return ["dsci"]

    def compute_target(self, batch: pl.DataFrame) -> pl.Expr:
        return pl.col("dsci") / 100


class WideAreaTable(RowwiseUsdmTable):
    """An export with a column of area percentages for each category, cumulative or not."""

    def list_target_columns(self) -> list[str]:
        format_indicators = [name for name in (FORMAT_COLUMN, "none") if name in self.columns]
        if not format_indicators:
            raise self.make_error(
                None, "without StatisticFormatID or None, its areas may be cumulative or not. Keep one."
            )
        return [*AREA_COLUMNS, *format_indicators]

    def compute_target(self, batch: pl.DataFrame) -> pl.Expr:
        if FORMAT_COLUMN in batch:
            is_cumulative = pl.col(FORMAT_COLUMN) == 1
        else:
            is_cumulative = (pl.col("none") + pl.col("d0") - 100).abs() < 0.015
        area_sum = pl.sum_horizontal(AREA_COLUMNS, ignore_nulls=False)
        self._check_areas(batch, pl.when(is_cumulative).then(pl.col("d0")).otherwise(area_sum))
        weighted_sum = sum(level * pl.col(name) for level, name in enumerate(AREA_COLUMNS, 1))
        dsci = pl.when(is_cumulative).then(area_sum).when(~is_cumulative).then(weighted_sum)
        # Clipped, because rounded percentages can add up to slightly over 100.
        return (dsci / 100).clip(0, USDM_MAXIMUM)

    def _check_areas(self, batch: pl.DataFrame, dry_area: pl.Expr) -> None:
        total_area = dry_area + pl.col("none") if "none" in batch else dry_area
        is_invalid = pl.any_horizontal(~pl.col(AREA_COLUMNS).is_between(0, 101))
        exceeds_total = total_area > 100 + ROUNDING_TOLERANCE
        is_invalid |= exceeds_total & (exceeds_total.mean() > 0.05)  # the service itself has a rare row over 100
        if "none" in batch:
            is_invalid |= total_area < 100 - ROUNDING_TOLERANCE
        else:
            is_invalid |= (dry_area.max() <= 1) & (dry_area > 0)
        self.reject_rows(batch, is_invalid, f"its areas do not add up to 100, so they {NOT_PERCENTAGES_MESSAGE}")


class LongAreaTable(UsdmTable):
    """An export with one row per region, date and category."""

    def list_target_columns(self) -> list[str]:
        return [CATEGORY_COLUMN, CATEGORY_AREA_COLUMN, FORMAT_COLUMN]

    def list_numeric_columns(self) -> list[str]:
        return []

    def read_batches(
        self, text_columns: Sequence[str], list_numeric_columns: Sequence[str], dtype: Any = pl.Float32
    ) -> Iterator[pl.DataFrame]:
        if FORMAT_COLUMN not in self.columns:
            raise self.make_error(
                None, "without StatisticFormatID, its areas may be cumulative or not. Keep that column."
            )
        keys = [*text_columns, CATEGORY_COLUMN]
        batches = list(super().read_batches(keys, [CATEGORY_AREA_COLUMN, FORMAT_COLUMN], pl.Float64))
        if not batches:
            return
        area = pl.col(CATEGORY_AREA_COLUMN)
        level = pl.col(CATEGORY_COLUMN)
        level_by_category = {name: index for index, name in enumerate(["none", *AREA_COLUMNS])}
        rows = pl.concat(batches).with_columns(
            level.str.strip_chars().str.to_lowercase().replace_strict(level_by_category, default=None)
        )
        rows = rows.unique([*keys, CATEGORY_AREA_COLUMN], keep="first", maintain_order=True)
        self.reject_rows(rows, level.is_null(), "its USDMLevel is not None or one of D0 to D4. Correct it.")
        self.reject_rows(rows, ~pl.struct(*keys).is_first_distinct(), "it repeats a category. Keep one row.")
        is_in_range = area.is_between(0, 101).fill_null(False)
        is_fraction = (area.max() <= 1) & (area > 0)
        self.reject_rows(rows, ~is_in_range | is_fraction, f"its areas {NOT_PERCENTAGES_MESSAGE}")
        weight = pl.when(pl.col(FORMAT_COLUMN) == 1).then(level.sign()).otherwise(level)
        target = ((area * weight).sum() / 100).round(4).clip(0, USDM_MAXIMUM).cast(dtype)
        observations = rows.group_by(text_columns, maintain_order=True).agg(pl.col(ROW_NUMBER).first(), score=target)
        has_all_categories = ((rows[CATEGORY_AREA_COLUMN] == 0) | (rows[CATEGORY_COLUMN] == 0)).any()
        yield observations if has_all_categories else self._fill_drought_free_weeks(observations, text_columns)

    def _fill_drought_free_weeks(self, observations: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Add a target of 0 for absent weeks: an export of only the non-empty categories has no row without drought.

        Only weeks between a region's first and last rows are filled. Outside them, the export may not cover the region.
        """
        date_encoder = KeyEncoder(self, "date")
        codes = date_encoder.encode_batch(observations)
        days = date_encoder.parse_days()[codes]
        grid = pl.DataFrame({"date": np.union1d(days, np.arange(days.min(), days.max(), 7, dtype=np.int32))})
        if "fips" in keys:
            grid = observations.select("fips").unique(maintain_order=True).join(grid, how="cross")
        rows = grid.join(observations.with_columns(date=days), on=keys, how="left", maintain_order="left")
        observed_date = pl.col("date").filter(pl.col("score").is_not_null())
        is_covered = pl.col("date").is_between(observed_date.min(), observed_date.max())
        rows = rows.filter(is_covered.over("fips") if "fips" in keys else is_covered)
        return rows.with_columns(pl.col("date").cast(pl.Date).cast(pl.String), pl.col(ROW_NUMBER, "score").fill_null(0))
