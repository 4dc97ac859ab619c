"""The status of a results directory, and freeing the space of caches and interrupted jobs."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.core.files import get_cache_directory, lock_cache
from bench.core.labels import add_provenance
from bench.core.locks import LockHeldError
from bench.storage.result import select_current
from bench.storage.store import Store

CACHE_DESCRIPTIONS = {  # by subdirectory of the cache
    "panels": "Panels, scalers and features",
    "demo": "Demo data",
    "downloads": "Downloads",
    "outlines": "Hashes of source files",
}


@dataclass(frozen=True)
class StoreStatus:
    """The finished, failed and unfinished work in a results directory.

    Attributes:
        directory: The results directory.
        done_counts: The number of successful results, by task name with its provenance.
        failed_counts: The same for failures that no later result supersedes.
        failed_rows: The row of each such failure, with the path of its `log`.
        unfinished_jobs: The title (`job`), `status` and `log` of each running or interrupted job.
        unreadable_paths: The records that could not be opened.
    """

    directory: Path
    done_counts: Counter[str]
    failed_counts: Counter[str]
    failed_rows: list[dict[str, Any]]
    unfinished_jobs: list[dict[str, str]]
    unreadable_paths: list[Path]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `bench status --json`."""
        return {
            "done": self.done_counts.total(),
            "failed": self.failed_rows,
            "unfinished": self.unfinished_jobs,
            "unreadable": self.unreadable_paths,
        }


def get_store_status(store: Store) -> StoreStatus:
    """Return the status of the results and jobs in `store`."""
    results = list(store.load_results().values())
    current_results = select_current(results, lambda result: (result.variant, result.data.location))
    failures = [result for result in results if not result.is_ok and result in current_results]
    return StoreStatus(
        directory=store.root,
        done_counts=Counter(add_provenance(result.task, result.label) for result in results if result.is_ok),
        failed_counts=Counter(add_provenance(result.task, result.label) for result in failures),
        failed_rows=[result.to_row() | {"log": str(result.directory / "log.txt")} for result in failures],
        unfinished_jobs=[
            {"job": title, "status": "running" if is_running else "interrupted", "log": str(directory / "log.txt")}
            for title, directory, is_running in store.iterate_unfinished()
        ],
        unreadable_paths=sorted(store.unreadable),
    )


@dataclass(frozen=True)
class CleanupPlan:
    """What `execute_cleanup` will remove.

    Attributes:
        store: The results directory whose interrupted jobs are removed.
        cache_directory: The root of the cache.
        cache_subdirectories: The subdirectories to remove.
        interrupted_directories: The working directories of interrupted jobs.
        byte_counts: The size of every category, including those that are retained, by description.
        retains_downloads: Whether there are downloads that will not be removed.
    """

    store: Store
    cache_directory: Path
    cache_subdirectories: list[Path]
    interrupted_directories: list[Path]
    byte_counts: dict[str, int]
    retains_downloads: bool

    @property
    def is_empty(self) -> bool:
        return not self.cache_subdirectories and not self.interrupted_directories


def make_cleanup_plan(store: Store, *, include_downloads: bool) -> CleanupPlan:
    """Measure the caches and the interrupted jobs of `store`. Nothing is removed."""
    root = get_cache_directory()
    subdirectories = [root / name for name in CACHE_DESCRIPTIONS if include_downloads or name != "downloads"]
    interrupted_directories = [directory for _, directory, is_running in store.iterate_unfinished() if not is_running]
    byte_counts = {description: _count_bytes([root / name]) for name, description in CACHE_DESCRIPTIONS.items()}
    byte_counts["Logs and files of interrupted fits"] = _count_bytes(interrupted_directories)
    return CleanupPlan(
        store=store,
        cache_directory=root,
        cache_subdirectories=[directory for directory in subdirectories if directory.exists()],
        interrupted_directories=interrupted_directories,
        byte_counts=byte_counts,
        retains_downloads=not include_downloads and byte_counts[CACHE_DESCRIPTIONS["downloads"]] > 0,
    )


def execute_cleanup(plan: CleanupPlan, on_wait: Callable[[], None]) -> int:
    """Remove what `plan` lists, and return the bytes freed. `on_wait` is called before blocking on the cache lock."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_cache(shared=False, blocking=False))
        except LockHeldError:
            on_wait()
            stack.enter_context(lock_cache(shared=False))
        freed_bytes = _count_bytes(plan.cache_subdirectories + plan.interrupted_directories)
        for directory in filter(Path.exists, plan.cache_subdirectories):
            shutil.rmtree(directory)
    plan.store.clear_interrupted()
    return freed_bytes


def _count_bytes(directories: Iterable[Path]) -> int:
    byte_count = 0
    for directory in directories:
        for path in directory.rglob("*"):
            with suppress(FileNotFoundError):  # a running command has just moved it
                if path.is_file():
                    byte_count += path.stat().st_size
    return byte_count
