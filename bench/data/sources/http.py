"""Concurrent HTTP requests with retries. Responses are cached, so only new and provisional days are requested again."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import requests
from rich.console import Console
from rich.progress import track
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from bench.core.errors import BenchError
from bench.core.files import compute_digest, get_cache_directory
from bench.data.sources.response_cache import CachedResponse
from bench.data.sources.user_agent import USER_AGENT

MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SECONDS = 1.0  # doubled after each attempt
RATE_LIMIT_BACKOFF_FACTOR = 30  # a rate limit lasts for minutes
MAX_RETRY_AFTER_SECONDS = 600
TIMEOUT_SECONDS = (10, 180)  # connect, read
RETRY_POLICY = Retry(status_forcelist={408, 429, *range(500, 600)}, retry_after_max=MAX_RETRY_AFTER_SECONDS)
INVALID_BODY_ERRORS = (
    requests.exceptions.ChunkedEncodingError,
    pl.exceptions.PolarsError,
    BenchError,
    ValueError,
    KeyError,
    TypeError,
)
# A shorter range may hold no published observation, and its empty response would look like a failure.
MIN_DATE_RANGE = timedelta(days=21)
NO_ROWS = pl.DataFrame(schema={"date": pl.Date})


@dataclass(frozen=True)
class Request:
    """A request for an inclusive date range. `path` is appended to the service's URL."""

    first_date: date
    last_date: date
    path: str = ""
    query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Service:
    """An HTTP service that returns dated rows.

    Attributes:
        name: For messages. The environment variable BENCH_<name>_URL overrides `url`.
        url: The base URL.
        max_concurrency: The maximum number of simultaneous requests.
        parse: Converts a response body to rows with a `date` column. Raises if it is truncated or malformed.
        provisional_period: How long after its date a value may still arrive or change.
        build_date_query: Returns the query parameters for a date range. None if the service has only whole files.
        allows_not_found: Whether status 404 means that there is no such data.
    """

    name: str
    url: str
    max_concurrency: int
    parse: Callable[[bytes], pl.DataFrame]
    provisional_period: timedelta
    build_date_query: Callable[[date, date], dict[str, str]] | None = None
    allows_not_found: bool = False

    def fetch_all(self, batch: Sequence[Request]) -> list[pl.DataFrame]:
        """Return the rows for each request in `batch`, in order. A request without data gives NO_ROWS."""
        stop_event = threading.Event()
        # These threads are daemons and the waits are short, so that Ctrl-C need not wait for a slow response.
        with ThreadPool(self.max_concurrency) as pool:
            try:
                futures = [pool.apply_async(self._fetch_rows, (request, stop_event)) for request in batch]
                tables = []
                for future in track(futures, self.name, console=Console(stderr=True)):
                    while not future.ready():
                        future.wait(0.25)
                    tables.append(future.get())
            finally:
                stop_event.set()
        if not self.build_date_query and any(table is NO_ROWS for table in tables):
            self._check_availability([request for request, table in zip(batch, tables, strict=True) if table.height])
        return tables

    def _check_availability(self, cached_requests: Sequence[Request]) -> None:
        """Request a cached file again. A 404 for it means an outage, whereas one for a new file may mean a closure."""
        if not cached_requests:
            return
        request = max(cached_requests, key=lambda request: request.last_date)
        if self._get_with_retries(self._get_url(request), request.query, threading.Event()).is_empty():
            raise self._make_data_loss_error(request, request.query, "this file")

    def _make_data_loss_error(self, request: Request, query: Mapping[str, str], lost_data: str) -> BenchError:
        url = f"{self._get_url(request)}?{urlencode(query)}".removesuffix("?")
        return BenchError(
            f"Downloading from {self.name} failed ({url}): it no longer returns {lost_data}, which is stored. "
            f"The data set is unchanged. Try later, or set BENCH_{self.name}_URL if the service has moved. "
            "If the data was withdrawn, run `bench clean --downloads`."
        )

    def _get_url(self, request: Request) -> str:
        return os.environ.get(f"BENCH_{self.name}_URL", self.url) + request.path

    def _get_cache_path(self, request: Request) -> Path:
        key = compute_digest([self._get_url(request), request.query, request.first_date])
        return get_cache_directory() / f"downloads/replies/{key}.reply"

    def _fetch_rows(self, request: Request, stop_event: threading.Event) -> pl.DataFrame:
        cache_path = self._get_cache_path(request)
        row_date = pl.col("date")
        today = date.today()
        start_date = request.first_date
        cached_rows = NO_ROWS
        expected_rows = NO_ROWS
        cached = CachedResponse.read(cache_path)
        if cached and cached.rows.height:  # 0.2.0 stored a 404 as an entry without rows
            cached_rows = cached.rows.filter(row_date <= request.last_date)
            last_final_date = min(cached.last_date, cached.request_date - self.provisional_period)
            if request.last_date <= (cached.last_date if cached.request_date == today else last_final_date):
                return cached_rows
            start_date = max(start_date, min(last_final_date + timedelta(days=1), request.last_date - MIN_DATE_RANGE))
            # The request overlaps the newest cached day, which a station that has since closed still returns.
            expected_rows = cached_rows.filter(row_date == row_date.max())
            if self.build_date_query:
                earliest_date = min(start_date, cached.last_date - self.provisional_period)
                expected_rows = expected_rows.filter(row_date >= earliest_date)
            start_date = min([start_date, *expected_rows["date"]])
        query = dict(request.query)
        if self.build_date_query:
            query |= self.build_date_query(start_date, request.last_date)
        new_rows = self._get_with_retries(self._get_url(request), query, stop_event)
        if not _contains_rows(new_rows, expected_rows):
            raise self._make_data_loss_error(request, query, f"the data of {expected_rows['date'][0]}")
        if new_rows.is_empty():  # not cached, so that the next fetch repeats the request
            return cached_rows if cached_rows.height else NO_ROWS
        new_rows = new_rows.filter(row_date.is_between(start_date, request.last_date))
        rows = pl.concat([cached_rows.filter(row_date < start_date), new_rows], how="diagonal")
        CachedResponse(rows, request.last_date, today).write(cache_path)
        return rows

    def _get_with_retries(self, url: str, query: Mapping[str, str], stop_event: threading.Event) -> pl.DataFrame:
        """Retry by RETRY_POLICY. An HTTPAdapter's own retries end at the headers, and would miss an invalid body."""
        for attempt in range(MAX_ATTEMPTS):
            backoff_seconds = INITIAL_BACKOFF_SECONDS * 2**attempt
            try:
                response = requests.get(url, params=query, headers={"User-Agent": USER_AGENT}, timeout=TIMEOUT_SECONDS)
                if response.ok:
                    return self.parse(response.content)
                if response.status_code == 404 and self.allows_not_found:
                    return NO_ROWS
                cause = f"HTTP status {response.status_code}: {_extract_error_message(response)}"
                if not RETRY_POLICY.is_retry("GET", response.status_code):
                    break
                backoff_seconds = _get_retry_delay(response, backoff_seconds)
            except INVALID_BODY_ERRORS:
                cause = "the response was empty, truncated or not in the expected format"
            except requests.RequestException:
                cause = "the connection failed, timed out or was reset"
            if attempt + 1 == MAX_ATTEMPTS or stop_event.wait(backoff_seconds):
                break
        raise BenchError(f"Downloading from {self.name} failed ({url}): {cause}. Run the command again to resume.")


def _contains_rows(rows: pl.DataFrame, expected_rows: pl.DataFrame) -> bool:
    """Return True if `rows` has every county and date of `expected_rows`. Values may have been revised."""
    if rows.is_empty() or expected_rows.is_empty():
        return expected_rows.is_empty()
    keys = [name for name in ("fips", "date") if name in expected_rows.columns]
    return expected_rows.join(rows, on=keys, how="anti").is_empty()


def _get_retry_delay(response: requests.Response, backoff_seconds: float) -> float:
    with suppress(KeyError, InvalidHeader):
        return max(RETRY_POLICY.parse_retry_after(response.headers["Retry-After"]), backoff_seconds)
    return backoff_seconds * RATE_LIMIT_BACKOFF_FACTOR if response.status_code == 429 else backoff_seconds


def _extract_error_message(response: requests.Response) -> str:
    """POWER puts the message in `messages`, after a long header."""
    with suppress(ValueError, KeyError, TypeError):
        if messages := response.json()["messages"]:
            return " ".join(map(str, messages if isinstance(messages, list) else [messages])).rstrip(".")
    return " ".join(response.text.split())[:300].rstrip(".")
