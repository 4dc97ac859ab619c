"""Detecting the header, separator and malformed rows of a delimited text file. Polars parses the cells."""

import csv
import gzip
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import fastexcel
import numpy as np
import polars as pl

HEAD_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
BLOCK_BYTES = 1 << 17  # small enough to fit in the CPU cache
MAX_PREAMBLE_LINES = 100


class _HeaderCandidate(NamedTuple):
    line_index: int
    separator: str
    fields: list[str]

    def count_nonempty_fields(self) -> int:
        return sum(map(bool, self.fields))


class DelimitedFile:
    """A delimited text file, optionally gzipped, or the first visible sheet of a workbook.

    Attributes:
        header: The row with the most non-empty fields among those that `is_header` accepts, or an empty list.
        head: The first HEAD_BYTES of the file, decoded.
        first_row_number: The line number of the first data row, counted from 1.
    """

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool]):
        self._source: Path | bytes = _convert_sheet_to_csv(path) if path.suffix.lower() == ".xlsx" else path
        with self._open() as file:
            self.head = file.read(HEAD_BYTES).decode("utf-8-sig", errors="replace")
        self._newline = "\n" if "\n" in self.head else "\r"
        candidates = (candidate for candidate in self._iterate_header_candidates() if is_header(candidate.fields))
        best = max(candidates, key=_HeaderCandidate.count_nonempty_fields, default=_HeaderCandidate(0, ",", []))
        self._preamble_line_count = best.line_index
        self._separator = best.separator
        self.header = best.fields
        self.first_row_number = best.line_index + 2

    def _open(self) -> IO[bytes] | gzip.GzipFile:
        if isinstance(self._source, bytes):
            return io.BytesIO(self._source)
        return gzip.GzipFile(self._source) if self._source.suffix.lower() == ".gz" else self._source.open("rb")

    def _iterate_header_candidates(self) -> Iterator[_HeaderCandidate]:
        for index, line in enumerate(self.head.split(self._newline)[:MAX_PREAMBLE_LINES]):
            for separator in sorted(",;\t|", key=line.count, reverse=True):
                yield _HeaderCandidate(index, separator, _split_fields(line, separator))

    def scan_rows(self, schema: Mapping[str, Any]) -> pl.LazyFrame:
        """Return the data rows. `schema` gives a name and a dtype for every column, in order."""
        return pl.scan_csv(
            self._source,
            separator=self._separator,
            eol_char=self._newline,
            skip_lines=self._preamble_line_count + 1,
            has_header=False,
            schema=schema,
            encoding="utf8-lossy",
            glob=False,
            missing_columns="insert",
        )

    def find_truncated_row(self) -> str | None:
        """Return the last row if it has fewer fields than the header."""
        with self._open() as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(max(size - TAIL_BYTES, 0))
            last_line = file.read().decode(errors="replace").rstrip("\r\n \x1a").rpartition(self._newline)[2]
        field_count = len(_split_fields(last_line, self._separator))
        return last_line if 0 < field_count < len(self.header) and self._has_content(last_line) else None

    def _has_content(self, line: str) -> bool:
        return bool(line.replace(self._separator, "").strip())

    def may_be_ragged(self) -> bool:
        """Return False if separator counts rule out ragged rows. This is much faster than `find_ragged_row`."""
        newline = self._newline.encode()
        expected_count = len(self.header) - 1
        remainder = b""
        skipped_line_count = self._preamble_line_count
        with self._open() as file:
            while block := file.read(BLOCK_BYTES):
                complete_lines, _, remainder = (remainder + block).rpartition(newline)
                codes = np.frombuffer(complete_lines, np.uint8)
                separator_count = np.count_nonzero(codes == ord(self._separator))
                line_count = np.count_nonzero(codes == ord(newline)) + 1
                if skipped_line_count or separator_count != line_count * expected_count:
                    lines = complete_lines.decode(errors="replace").split(self._newline)[skipped_line_count:]
                    if any(line.count(self._separator) != expected_count and self._has_content(line) for line in lines):
                        return True
                    skipped_line_count = 0
        return False

    def find_ragged_row(self) -> tuple[int, int] | None:
        """Return the row number and field count of the first row whose length differs from the header's.

        Polars would pad a short row with nulls.
        """
        with io.TextIOWrapper(self._open(), "utf-8", "replace", newline="") as file, suppress(csv.Error):
            for _ in range(self._preamble_line_count + 1):
                file.readline()
            for row_number, fields in enumerate(csv.reader(file, delimiter=self._separator), self.first_row_number):
                if len(fields) != len(self.header) and self._has_content("".join(fields)):
                    return row_number, len(fields)
        return None


def _split_fields(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\r").replace("\r", " ")], delimiter=separator), [])


def _convert_sheet_to_csv(path: Path) -> bytes:
    workbook = fastexcel.read_excel(path)
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible == "visible":
            break
    return sheet.to_polars().write_csv(include_header=False).encode()
