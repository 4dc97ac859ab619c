"""Downloading DroughtED. This adds the lock, the retries and the timeout on the first request that kagglehub lacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError
from bench.core.files import get_cache_directory, lock_cache, write_atomically
from bench.core.locks import lock_path

DATASET = "cdminix/us-drought-meteorological-data"
DATASET_URL = f"https://www.kaggle.com/datasets/{DATASET}"
VERSION = 5
STATIC_FILE = "soil_data.csv"
SERIES_NAMES = ("train_timeseries", "validation_timeseries", "test_timeseries")
TIMEOUT_SECONDS = (10, 30)  # connect, read
MAX_ATTEMPTS = 3  # consecutive ones without progress
log = logging.getLogger(__name__)


def download_dataset() -> Path:
    """Return the directory of DroughtED, after downloading it if it is missing or incomplete."""
    return _get_or_download(None, f"Run the command again to resume, or get the zip file from {DATASET_URL}")


def download_static_table() -> Path:
    """Return the path of DroughtED's soil_data.csv, after downloading it if it is missing."""
    remedy = f"Get that file from {DATASET_URL} and pass it to `bench data fetch` with --static PATH."
    return _get_or_download(STATIC_FILE, remedy)


@lock_cache()
def _get_or_download(file_name: str | None, remedy: str) -> Path:
    """Importing kagglehub takes most of a second, so the location of its download is cached in a pointer file."""
    pointer_path = get_cache_directory() / "downloads" / f"kaggle-{file_name or 'folder'}.txt"
    pointer_path.parent.mkdir(parents=True, exist_ok=True)
    with lock_path(pointer_path.with_name("kaggle.lock")):
        if not pointer_path.exists() or not _is_complete(pointer_path.read_text(errors="replace"), file_name):
            try:
                location = _download_with_retries(file_name)
                if not _is_complete(location, file_name):  # kagglehub's completion marker outlives deleted files
                    location = _download_with_retries(file_name, force=True)
                if not _is_complete(location, file_name):
                    raise FileNotFoundError(f"{location} lacks some of the files")
                write_atomically(pointer_path, location.encode())
            except Exception as error:
                raise BenchError(
                    f"Could not download {file_name or 'DroughtED'} from Kaggle: {_describe_failure(error)}\n{remedy}"
                ) from None
        return Path(pointer_path.read_text())


def _is_complete(location: str, file_name: str | None) -> bool:
    """Check the contents and not the directory's name, because Colab and Kaggle mount the data under other names."""
    path = Path(location)
    if file_name:
        return path.name == file_name and path.is_file()
    has_series = (
        any((directory / f"{name}.csv").is_file() for directory in (path / name, path)) for name in SERIES_NAMES
    )
    return path.is_absolute() and (path / STATIC_FILE).is_file() and all(has_series)


def _download_with_retries(file_name: str | None, force: bool = False) -> str:
    import kagglehub

    logging.getLogger("kagglehub").handlers = [logging.NullHandler()]  # it logs to standard output
    log.info("Downloading %s from Kaggle", file_name or "DroughtED (2.6 GB unpacked)")
    archive = Path(kagglehub.config.get_cache_folder()) / "datasets" / DATASET / f"{VERSION}.archive"
    max_size = 0
    failure_count = 0
    while True:
        try:
            with _patch_requests():
                location = kagglehub.dataset_download(f"{DATASET}/versions/{VERSION}", file_name, force_download=force)
            return str(Path(location).absolute())
        except OSError as error:  # includes connection errors, after which kagglehub resumes
            size = archive.stat().st_size if archive.exists() else 0
            failure_count = 0 if size > max_size else failure_count + 1
            max_size = max(max_size, size)
            if not _is_interruption(error) or failure_count == MAX_ATTEMPTS:
                raise
            force = False
        except Exception:
            archive.unlink(missing_ok=True)  # kagglehub would reuse the corrupt archive
            raise


@contextmanager
def _patch_requests() -> Iterator[None]:
    """Add a timeout and the user agent to every request, because kagglehub accepts neither them nor a session.

    A socket timeout distinguishes a slow connection from a stalled one.
    """
    from unittest.mock import patch

    from requests import PreparedRequest, Response
    from requests.adapters import HTTPAdapter

    from bench.data.sources.user_agent import USER_AGENT

    original_send = HTTPAdapter.send

    def send_with_timeout(adapter: HTTPAdapter, request: PreparedRequest, **options: Any) -> Response:
        request.headers["User-Agent"] = f"{request.headers.get('User-Agent', '')!s} {USER_AGENT}".strip()
        options["timeout"] = options.get("timeout") or TIMEOUT_SECONDS
        return original_send(adapter, request, **options)

    with patch.object(HTTPAdapter, "send", send_with_timeout):
        yield


def _is_interruption(error: Exception) -> bool:
    from urllib3.exceptions import ProtocolError, ReadTimeoutError

    return any(isinstance(wrapped, ProtocolError | ReadTimeoutError) for wrapped in error.args)


def _describe_failure(error: Exception) -> str:
    import requests

    if _is_interruption(error):
        return f"the connection timed out or was reset in {MAX_ATTEMPTS} consecutive attempts."
    if isinstance(error, requests.ConnectionError):
        return "there is no connection."
    return " ".join((str(error) or type(error).__name__).split())[:600].rstrip(".") + "."
