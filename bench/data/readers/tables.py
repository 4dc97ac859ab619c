"""One table file in any supported format, read in batches of parsed columns."""

import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import fastexcel
import polars as pl

from bench.core.errors import BenchError
from bench.data.readers import cells
from bench.data.readers.columns import DAY, DAY_OF_YEAR, MONTH, YEAR, resolve_column_names
from bench.data.readers.delimited import DelimitedFile
from bench.data.readers.missing_values import SENTINEL_FREE_RANGE, mask_sentinel_values
from bench.data.source import ColumnRule, normalize_name
from bench.data.variables import infer_role

ROW_NUMBER = "#row"  # a batch's column of row numbers, as an editor or spreadsheet shows them
BATCH_ROWS = 200_000
HEAD_ROWS = 2000
READ_ERRORS = (pl.exceptions.PolarsError, fastexcel.FastExcelError, EOFError, zlib.error, gzip.BadGzipFile)


def format_sheet_note(path: Path) -> str:
    """Return a suffix for messages about a workbook, and "" for other files."""
    return " (only the first visible sheet is read)" if path.suffix.lower() == ".xlsx" else ""


class NoHeaderError(BenchError):
    """No row of a file names all the required key columns."""


class Table:
    """A delimited, Excel, Parquet or JSON file with canonical column names.

    Args:
        path: The file.
        keys: The canonical names of the required columns. They identify the header row.
        rules: The task's column rules, by normalised header.
        display_name: The file's name in error messages, by default `path`.

    Attributes:
        header: The column names as the file spells them.
        names: The canonical name for each of `header`, or "" for a skipped column.
        columns: The canonical names that can be read. Date components appear as the one column "date".
    """

    def __init__(
        self, path: Path, keys: Sequence[str], rules: Mapping[str, ColumnRule] | None = None, display_name: str = ""
    ):
        self.display_name = (display_name or str(path)) + format_sheet_note(path)
        self.keys = keys
        self.rules = rules or {}
        self._text_file: DelimitedFile | None = None
        with self._translate_read_errors():
            self.header = self._open_file(path)
            if not self._has_keys(self.header):
                raise NoHeaderError(
                    f"{self.display_name}: no header row names the columns {', '.join(keys)}. Add or rename them."
                )
            self.names = resolve_column_names(self.header, self.rules)
            self.columns = _list_readable_columns(self.names)
            self._check_structure()
            self._head = self._scan_rows({}).head(HEAD_ROWS).collect().lazy()

    @cached_property
    def has_target(self) -> bool:
        """True if the column "score" can be read."""
        return "score" in self.columns

    def get_header(self, name: str) -> str | None:
        """Return the file's spelling of the column with the canonical `name`, or None if there is none."""
        return self.header[self.names.index(name)] if name in self.names else None

    def get_rule(self, name: str) -> ColumnRule:
        """Return the rule for the column with the canonical `name`, or an empty rule."""
        return self.rules.get(normalize_name(self.get_header(name) or name), ColumnRule())

    def get_first_cell(self, index: int) -> str:
        """Return the first value of the column at `index` in the header, or "" if the first rows have none."""
        values = self._head.collect().to_series(index).drop_nulls()
        return str(values[0]).strip() if len(values) and not values.dtype.is_nested() else ""

    def reject_rows(self, rows: pl.DataFrame, is_invalid: pl.Expr, message: str) -> None:
        """Raise `message` for the first of `rows` where `is_invalid` is true."""
        invalid_rows = rows.filter(is_invalid)
        if invalid_rows.height:
            raise self.make_error(invalid_rows[ROW_NUMBER][0], message)

    def make_error(self, row_number: int | None, message: str) -> BenchError:
        """Return an error with `message`, prefixed by the file's name and any `row_number`."""
        location = f"{self.display_name}, row {row_number}" if row_number else self.display_name
        return BenchError(f"{location}: {message}")

    def list_numeric_columns(self) -> list[str]:
        """Return the columns other than `keys`, excluding those that contain text and no number."""
        names = [name for name in self.columns if name not in self.keys]
        text_columns = names
        with self._translate_read_errors():
            for frame in (self._head, self._scan_rows({})):  # the first rows decide most columns
                text_columns = [name for name in text_columns if _is_non_numeric(frame, name)]
        return [name for name in names if name not in text_columns]

    def read_batches(
        self, text_columns: Sequence[str], numeric_columns: Sequence[str], dtype: Any = pl.Float32
    ) -> Iterator[pl.DataFrame]:
        """Yield frames of up to BATCH_ROWS rows, with the column ROW_NUMBER. Blank rows are skipped.

        Args:
            text_columns: Read as strings. A missing value raises an error.
            numeric_columns: Read as finite values of `dtype`, or null.
            dtype: A Polars float type.
        """
        with self._translate_read_errors():
            if self._text_file and self._text_file.may_be_ragged():
                self._reject_ragged_row()
            decimal_mark = _infer_decimal_mark(self._head, numeric_columns)
            dtypes = {} if decimal_mark == "," else dict.fromkeys(numeric_columns, dtype)
            for batch in self._read_raw_batches([*text_columns, *numeric_columns], dtypes):
                if not decimal_mark and not all(batch[name].dtype.is_numeric() for name in numeric_columns):
                    decimal_mark = self._infer_decimal_mark_from_all_rows(numeric_columns)
                numbers = [self._parse_numbers(batch, name, dtype, decimal_mark or ".") for name in numeric_columns]
                batch = pl.DataFrame(
                    [batch[ROW_NUMBER], *(_parse_text(batch[name]) for name in text_columns), *numbers]
                )
                if any(batch[name].has_nulls() for name in text_columns):
                    batch = batch.filter(~pl.all_horizontal(pl.exclude(ROW_NUMBER).is_null()))
                    for name in text_columns:
                        message = f"there is no {name}. Fill it in or remove the row."
                        self.reject_rows(batch, pl.col(name).is_null(), message)
                if batch.height:
                    yield batch

    @property
    def _first_row_number(self) -> int:
        return self._text_file.first_row_number if self._text_file else 1

    def _read_raw_batches(self, names: list[str], dtypes: dict[str, Any]) -> Iterator[pl.DataFrame]:
        # Well-formed files parse directly to floats. Others continue as text, from the row where that failed.
        offset = 0
        for attempted_dtypes in (dtypes, {}):
            frame = self._scan_rows(attempted_dtypes)
            if offset:
                frame = frame.slice(offset)
            try:
                for batch in frame.collect_batches(chunk_size=BATCH_ROWS):
                    yield batch[names].with_row_index(ROW_NUMBER, self._first_row_number + offset)
                    offset += batch.height
                return
            except pl.exceptions.ComputeError:
                if not attempted_dtypes:
                    raise

    def _parse_numbers(self, batch: pl.DataFrame, name: str, dtype: Any, decimal_mark: str) -> pl.Series:
        if batch[name].dtype.is_numeric():
            values = batch[name].cast(dtype)
        else:
            values = batch.select(
                cells.parse_number(name, decimal_mark, self._get_tokens(name)).cast(dtype)
            ).to_series()
            unparsed = batch.filter(values.is_null() & ~cells.is_missing(name))
            if unparsed.height:
                remedy = f"Write a number like 2{decimal_mark}5 or 0, or leave a missing value empty."
                raise self.make_error(unparsed[ROW_NUMBER][0], f"{name} is '{unparsed[name][0]}'. {remedy}")
        minimum = cast(float, values.min() or 0)
        maximum = cast(float, values.nan_max() or 0)
        if minimum > SENTINEL_FREE_RANGE[0] and maximum < SENTINEL_FREE_RANGE[1]:
            return values
        self.reject_rows(
            batch, pl.lit(values.is_infinite()), f"{name} is infinite. Write a finite number or leave it empty."
        )
        return values.fill_nan(None) if name == "lon" else mask_sentinel_values(values)

    def _get_tokens(self, name: str) -> Mapping[str, float]:
        if name == "score" and self._has_category_labels:
            return cells.USDM_CATEGORY_TOKENS
        return cells.TRACE_TOKENS if infer_role(name) == "precipitation" else {}

    @cached_property
    def _has_category_labels(self) -> bool:
        """True if the target has labels such as D2 and no number but 0. Among other numbers, D2 could mean 2 or 3."""
        has_labels = cells.strip_text("score").str.contains(r"^[dD][0-4]$").any()
        has_numbers = (cells.parse_number("score", ".", {}) != 0).any()
        return bool(self._scan_rows({}).select(has_labels & ~has_numbers).collect(engine="streaming").item())

    def _infer_decimal_mark_from_all_rows(self, numeric_columns: Sequence[str]) -> str:
        """Default to a point if no value decides, but raise if a value then has an ambiguous comma."""
        if decimal_mark := _infer_decimal_mark(self._scan_rows({}), numeric_columns):
            return decimal_mark
        frame = self._scan_rows({}).with_row_index(ROW_NUMBER, self._first_row_number)
        for name in _filter_string_columns(frame, numeric_columns):
            query = frame.filter(cells.has_ambiguous_comma(name)).select(ROW_NUMBER, cells.strip_text(name))
            ambiguous_rows = query.head(1).collect(engine="streaming")
            if ambiguous_rows.height:
                row_number, cell = ambiguous_rows.row(0)
                raise self.make_error(
                    row_number, f"the comma in {name} '{cell}' may mark decimals or thousands. Use a point, or no mark."
                )
        return "."

    def _has_keys(self, header: list[str]) -> bool:
        return set(self.keys) <= set(_list_readable_columns(resolve_column_names(header, self.rules)))

    def _open_file(self, path: Path) -> list[str]:
        """Return the header."""
        if path.suffix.lower() == ".parquet":
            self._frame = pl.scan_parquet(path, glob=False)
        elif path.suffix.lower() == ".json":
            self._frame = pl.read_json(path, infer_schema_length=None).lazy()
        else:
            self._text_file = DelimitedFile(path, self._has_keys)
            if "\0" in self._text_file.head[:100]:
                raise self.make_error(None, "it is not UTF-8 text. Save it as CSV UTF-8.")
            return self._text_file.header
        return self._frame.collect_schema().names()

    def _check_structure(self) -> None:
        if "\N{REPLACEMENT CHARACTER}" in "".join(self.header):
            raise self.make_error(None, "its header is not UTF-8 text. Save it as CSV UTF-8.")
        for name in self.columns:
            if self.names.count(name) > 1:
                raise self.make_error(None, f"two columns are named {name}. Remove, rename or ignore one.")
        if self._text_file and (last_row := self._text_file.find_truncated_row()):
            raise self.make_error(
                None, f"it is truncated in its last row, '{last_row[:40]}'. Copy it again, or correct that row."
            )

    def _scan_rows(self, dtypes: Mapping[str, Any]) -> pl.LazyFrame:
        """`dtypes` applies to text files only, whose other columns are read as strings."""
        names = [name or f"#{index}" for index, name in enumerate(self.names)]
        if self._text_file:
            frame = self._text_file.scan_rows({name: dtypes.get(name, pl.String) for name in names})
        else:
            frame = self._frame.rename(dict(zip(self._frame.collect_schema(), names, strict=True)))
        if YEAR not in names:
            return frame
        components = [cells.strip_zero_fraction(name) for name in (YEAR, MONTH, DAY, DAY_OF_YEAR) if name in names]
        return frame.with_columns(date=pl.concat_str(components, separator=" day " if DAY_OF_YEAR in names else "-"))

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except READ_ERRORS as error:
            if isinstance(error, pl.exceptions.PolarsError):
                self._reject_ragged_row()
            cause = str(error).partition("\n")[0][:150]
            raise self.make_error(None, f"it is corrupt or truncated ({cause}). Save or download it again.") from None

    def _reject_ragged_row(self) -> None:
        if self._text_file and (ragged_row := self._text_file.find_ragged_row()):
            row_number, field_count = ragged_row
            raise self.make_error(
                row_number, f"it has {field_count} fields and the header {len(self.names)}. Correct that row."
            )


def _list_readable_columns(names: Sequence[str]) -> list[str]:
    return ["date" if name == YEAR else name for name in names if name not in ("", MONTH, DAY, DAY_OF_YEAR)]


def _parse_text(values: pl.Series) -> pl.Series:
    """Return strings, and null where blank. Trailing spaces may remain, because stripping every cell is slow."""
    values = values.cast(pl.String)
    needs_stripping = str(values.min())[:1] <= " "  # blank cells and leading whitespace sort first
    return values.str.strip_chars().replace("", None) if needs_stripping else values


def _filter_string_columns(frame: pl.LazyFrame, names: Sequence[str]) -> list[str]:
    return [name for name, dtype in frame.collect_schema().items() if name in names and dtype == pl.String]


def _is_non_numeric(frame: pl.LazyFrame, name: str) -> bool:
    dtype = frame.collect_schema()[name]
    if dtype not in (pl.String, pl.Categorical, pl.Null):
        return not dtype.is_numeric()
    query = frame.select(~cells.is_numeric_text(name).any() & (~cells.is_missing(name)).any())
    return bool(query.collect(engine="streaming").item())


def _infer_decimal_mark(frame: pl.LazyFrame, numeric_columns: Sequence[str]) -> str | None:
    """Return "," or ".", or None if no value has an unambiguous decimal mark."""
    names = _filter_string_columns(frame, numeric_columns)
    counts = [
        pl.sum_horizontal(0, *(cells.has_decimal_mark(name, mark).sum() for name in names)).alias(mark) for mark in ",."
    ]
    comma_count, point_count = frame.select(counts).collect(engine="streaming").row(0)
    if comma_count > point_count:
        return ","
    return "." if point_count else None
