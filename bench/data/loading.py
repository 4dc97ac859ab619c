"""Locating a source's files, and loading them as a cached panel."""

import logging
import shutil
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.files import (
    PACKAGE_DIRECTORY,
    compute_digest,
    compute_source_digest,
    get_cache_directory,
    get_or_build_cache_entry,
    list_source_files,
    lock_cache,
)
from bench.core.output_directories import matches_manifest
from bench.data.panel import Panel
from bench.data.readers.discovery import compute_data_signature, find_files, open_data_directory
from bench.data.source import Source
from bench.data.sources.kaggle import download_dataset

DEMO = "demo"
log = logging.getLogger(__name__)


def locate_data(source: Source, data: str | Path | None, task_name: str) -> str:
    """Return DEMO, or the absolute path of the data's directory or zip file. Missing data is downloaded.

    Args:
        source: The task's source.
        data: The value of --data, which overrides `source.path`.
        task_name: For error messages.
    """
    if data == DEMO:
        return DEMO
    if path := data or source.path:
        return str(Path(path).expanduser().resolve())
    if not source.download:
        raise BenchError(
            f"The task {task_name} has no source.path or source.download."
            " Add --data PATH, or --data demo for a simulation."
        )
    download_directory = get_download_directory(source.download)
    if matches_manifest(download_directory):
        return str(download_directory)
    try:
        if source.download in ("kaggle", "history") and not any(download_directory.glob("*.parquet")):
            return str(download_dataset())
        from bench.data.sources.datasets import fetch_history, fetch_stations, fetch_uscrn

        if source.download == "uscrn":
            fetch_uscrn(download_directory)
        elif source.download == "stations":
            fetch_stations(download_directory)
        else:
            fetch_history(download_directory)
        return str(download_directory)
    except BenchError as error:
        raise BenchError(
            f"{error}\nOr run one of:\n"
            f"  bench run {task_name} --data PATH    (your own copy: a zip file or a directory)\n"
            f"  bench run {task_name} --data demo    (a small simulation that needs no network)"
        ) from None


def get_download_directory(name: str) -> Path:
    """Return the cache directory of the downloaded data set `name`, such as "uscrn"."""
    return get_cache_directory() / "downloads" / name


@lock_cache()
def load_panel(source: Source, location: str) -> Panel:
    """Return the panel of `source` at `location`, a result of `locate_data`. It is rebuilt if its files changed."""
    path = _get_or_build_demo() if location == DEMO else Path(location)
    if location == DEMO:  # the simulation has its own layout, independent of the task's
        layout_keys = {"tables", "static", "stations", "roles", "columns", "units", "accept"}
        source = Source.model_validate(source.model_dump(exclude=layout_keys))
    versions_directory = get_cache_directory() / "panels" / compute_digest([path, source.get_panel_settings()])
    entry_directory = versions_directory / compute_digest(
        [compute_data_signature(path, source), compute_source_digest(list_source_files("data"))]
    )

    def build(staging_directory: Path) -> None:
        from bench.data.builders.build import build_panel

        log.info("Reading %s into the cache", location)
        for stale_directory in versions_directory.glob("*/"):
            if stale_directory.stem != entry_directory.name and stale_directory.suffix != ".partial":
                shutil.rmtree(stale_directory, ignore_errors=True)
        with open_data_directory(path, staging_directory) as root:
            build_panel(find_files(root, source, path), source, staging_directory)

    return Panel.open(get_or_build_cache_entry(entry_directory, build))


def _get_or_build_demo() -> Path:
    def build(staging_directory: Path) -> None:
        from bench.data.sources.simulate import write_simulation

        write_simulation(staging_directory)

    source_digest = compute_source_digest([PACKAGE_DIRECTORY / "data/sources/simulate.py"])
    return get_or_build_cache_entry(get_cache_directory() / "demo" / source_digest, build)
