"""Dictionary encoding and parsing of a table's key columns: region identifiers and dates."""

import calendar
import re
from datetime import date

import numpy as np
import polars as pl

from bench.core.errors import BenchError
from bench.core.text import unescape_formula
from bench.data.dates import find_period_ends, to_day
from bench.data.readers.tables import ROW_NUMBER, Table

MONTH_BY_NAME = {
    name.lower(): number
    for names in (calendar.month_abbr, calendar.month_name)
    for number, name in enumerate(names)
    if name
}
MONTHLY_DATES_MESSAGE = (
    "is a month. The dates are monthly, but the target must be weekly and weather daily."
    " A monthly index can be a covariate."
)
TIME_PATTERN = r"([T ]\s*\d{1,2}:\d\d.*)?$"
UTC_TIME_PATTERN = r"[T ]\s*(\d{1,2}):(00|15|30|45)(?::00(?:\.0*)?)?\s*(?:Z|UTC|GMT|\+00(?::?00)?)\s*$"
TWO_DIGIT_YEAR_PATTERN = r"(\d{1,2}[-/. ])?(\d{1,2}|[A-Za-z]{3,9})[-/., ]+\d\d" + TIME_PATTERN


class KeyEncoder:
    """Encodes a text column as indexes into its distinct values.

    The values are parsed after the last batch, because only the whole file distinguishes day/month from month/day.

    Attributes:
        categories: The distinct values as text, in order of first occurrence.
        first_row_numbers: The row number of each category's first occurrence.
    """

    def __init__(self, table: Table, column: str):
        self.table = table
        self.column = column
        self.categories = pl.Series(dtype=pl.String)
        self.first_row_numbers: list[int] = []
        self._dtype = pl.Enum(self.categories)

    def encode_batch(self, batch: pl.DataFrame) -> np.ndarray:
        """Return each row's index in `categories` as int32, after appending the new values in `batch`."""
        codes = batch[self.column].cast(self._dtype, strict=False)
        if codes.has_nulls():
            new_rows = batch[self.column, ROW_NUMBER].filter(codes.is_null())
            new_rows = new_rows.unique(self.column, keep="first", maintain_order=True)
            self.categories = pl.concat([self.categories, new_rows[self.column]])
            self.first_row_numbers += new_rows[ROW_NUMBER].to_list()
            self._dtype = pl.Enum(self.categories)
            codes = batch[self.column].cast(self._dtype)
        return codes.to_physical().to_numpy().astype(np.int32)

    def encode_runs(self, batch: pl.DataFrame) -> np.ndarray:
        """Return the same codes by run-length encoding, which is much faster where equal values are consecutive."""
        lengths = batch[self.column].rle().struct.field("len").to_numpy()
        return self.encode_batch(batch[self.column, ROW_NUMBER][lengths.cumsum() - lengths]).repeat(lengths)

    def parse_region_ids(self) -> list[str]:
        """Return the normalised region identifier of each category."""
        undecodable = self.categories.str.contains("\N{REPLACEMENT CHARACTER}").arg_true()
        if len(undecodable):
            raise self.make_error(undecodable[0], "is not UTF-8 text. Save the file as CSV UTF-8.")
        return [normalize_region_id(text) for text in self.categories]

    def parse_days(self, *, allow_monthly: bool = False) -> np.ndarray:
        """Return the date of each category as int32 days since 1970-01-01.

        Args:
            allow_monthly: Accept a series of months or longer periods, and return the last day of each period.
        """
        if self.column == "date":
            self._check_local_dates()
        if allow_monthly:
            month_ends = [_parse_month_end(text) for text in self.categories]
            if None not in month_ends:
                return np.array(month_ends, np.int32)
        candidates = [
            [_parse_day(text, is_day_first=is_day_first) for text in self.categories] for is_day_first in (True, False)
        ]
        valid_candidates = [days for days in candidates if None not in days]
        if not valid_candidates:
            raise self._make_date_error(min(candidates, key=lambda days: days.count(None)).index(None))
        if allow_monthly:
            for days in valid_candidates:
                if (period_ends := find_period_ends(np.array(days))) is not None:
                    return period_ends
        for index, (day, alternative) in enumerate(zip(valid_candidates[0], valid_candidates[-1], strict=True)):
            if day != alternative:
                raise self.make_error(index, "is ambiguous between day/month and month/day. Write dates as 2019-12-31.")
        return np.array(valid_candidates[0], dtype=np.int32)

    def _make_date_error(self, index: int) -> BenchError:
        if all(_parse_month_end(text) is not None for text in self.categories):
            return self.make_error(index, MONTHLY_DATES_MESSAGE)
        if re.fullmatch(TWO_DIGIT_YEAR_PATTERN, self.categories[index].strip()):
            return self.make_error(index, "has a two-digit year. Write years with four digits, as in 2019-12-31.")
        return self.make_error(index, "is not a date, or has another format than the others. Write it as 2019-12-31.")

    def _check_local_dates(self) -> None:
        """East of Greenwich, local midnight in UTC falls on the day before. It moves with daylight saving time."""
        times = self.categories.str.extract_groups(UTC_TIME_PATTERN).struct.unnest().cast(pl.Int32)
        hours = times["1"] + times["2"] / 60
        distinct = hours.drop_nulls().unique().to_list()
        if 1 <= len(distinct) <= 3 and (max(distinct) > 12 or (len(distinct) > 1 and min(distinct) >= 10)):
            raise self.make_error(
                hours.arg_max() or 0,
                "is in UTC, and may be local midnight of the next day. Every value would then be dated a day early,"
                " which leaks future data. Write local dates, without a time, as 2019-12-31.",
            )

    def make_error(self, index: int, message: str) -> BenchError:
        """Return an error that quotes the category at `index` and gives its first row."""
        return self.table.make_error(
            self.first_row_numbers[index], f"{self.column} '{self.categories[index]}' {message}"
        )


def normalize_region_id(text: str) -> str:
    """Return the join key of a region identifier. 01001, 1001.0, 1,001 and 1001 all give 1001."""
    text = text.strip()
    match = re.fullmatch(r"([0-9]+|[0-9]{1,2}[,.\s][0-9]{3})([.,]0{1,2})?", text)
    return str(int(re.sub(r"\D", "", match[1]))) if match else unescape_formula(text)


def get_region_sort_key(region_id: str) -> tuple[int, int, str]:
    """Return a key that sorts numeric identifiers by value, before all others."""
    return (0, int(region_id), "") if region_id.isdecimal() else (1, 0, region_id)


def _parse_month_end(text: str) -> int | None:
    fields = re.split(r"[-/. ]+", re.sub(r"^(\d{4})(\d\d)$", r"\1-\2", text.strip().lower()))
    years = [field for field in fields if re.fullmatch(r"[12]\d{3}", field)]
    if len(fields) != 2 or len(years) != 1:
        return None
    month_text = fields[1] if fields[0] == years[0] else fields[0]
    month = int(month_text) if month_text.isdecimal() else MONTH_BY_NAME.get(month_text, 0)
    if not 1 <= month <= 12:
        return None
    year = int(years[0])
    return to_day(date(year, month, calendar.monthrange(year, month)[1]))


def _parse_day(text: str, *, is_day_first: bool) -> int | None:
    date_text = re.sub(TIME_PATTERN, "", text.strip(), count=1)
    if ordinal := re.fullmatch(r"([12]\d{3}) day (\d{1,3})", date_text):
        year, day_of_year = map(int, ordinal.groups())
        year_length = 366 if calendar.isleap(year) else 365
        return to_day(date(year, 1, 1)) + day_of_year - 1 if 1 <= day_of_year <= year_length else None
    compact = re.fullmatch(r"(\d{4})(\d\d)(\d\d)", date_text)
    fields = compact.groups() if compact else re.split(r"[-/., ]+", date_text.lower())
    try:
        first, second, third = fields
        if len(first) == 4 and first.isdecimal():
            year_text, month_text, day_text = first, second, third
        elif len(third) != 4:
            return None
        elif first not in MONTH_BY_NAME and (second in MONTH_BY_NAME or is_day_first):
            day_text, month_text, year_text = first, second, third
        else:
            month_text, day_text, year_text = first, second, third
        return to_day(date(int(year_text), MONTH_BY_NAME.get(month_text) or int(month_text), int(day_text)))
    except ValueError, OverflowError:
        return None
