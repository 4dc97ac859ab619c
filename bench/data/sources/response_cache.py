"""The on-disk cache of parsed HTTP responses."""

import hashlib
import io
import struct
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from bench.core.files import write_atomically

CHECKSUM_BYTES = 32
DATE_HEADER = struct.Struct("<ii")


@dataclass(frozen=True)
class CachedResponse:
    """The rows received for one request. Its file holds a SHA-256 checksum, the two dates and the rows as Parquet."""

    rows: pl.DataFrame
    last_date: date  # the end of the requested date range
    request_date: date  # when the request was sent

    def write(self, path: Path) -> None:
        """Write the entry to `path` atomically."""
        buffer = io.BytesIO()
        self.rows.write_parquet(buffer)
        content = DATE_HEADER.pack(self.last_date.toordinal(), self.request_date.toordinal()) + buffer.getvalue()
        write_atomically(path, hashlib.sha256(content).digest() + content)  # corrupt Parquet may parse without error

    @classmethod
    def read(cls, path: Path) -> CachedResponse | None:
        """Return the entry at `path`, or None if it is missing or corrupt."""
        file_bytes = path.read_bytes() if path.exists() else b""
        content = file_bytes[CHECKSUM_BYTES:]
        if file_bytes[:CHECKSUM_BYTES] != hashlib.sha256(content).digest():
            return None
        last_date, request_date = map(date.fromordinal, DATE_HEADER.unpack_from(content))
        return cls(pl.read_parquet(content[DATE_HEADER.size :]), last_date, request_date)
