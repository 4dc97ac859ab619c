"""The results directory. A result is written to a staging directory and published by one atomic rename."""

import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.files import write_atomically
from bench.core.locks import LockHeldError, lock_path
from bench.plugins.dependencies import are_unchanged
from bench.storage.result import LAST_USED_FILE, NO_TEST_MARKER, Outcome, Result, select_current

log = logging.getLogger(__name__)


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601, which sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _get_sort_key(result: Result) -> tuple[bool, str, str]:
    return result.is_ok, result.finished, result.id


def select_reusable(results: Iterable[Result], started: str | None = None) -> dict[str, Result]:
    """Return, by key, the best result whose dependencies are unchanged, or that finished after `started`."""
    return {
        result.key: result
        for result in sorted(results, key=_get_sort_key)
        if (started and result.finished > started) or are_unchanged(result.dependencies)
    }


class Store:
    """The results under `root`.

    Attributes:
        work_directory: The parent of the jobs' working directories.
        unreadable: The result.json files that were skipped so far.
    """

    def __init__(self, root: str | Path = "results"):
        self.root = Path(root)
        self.work_directory = self.root / ".work"
        self.unreadable: set[Path] = set()

    def load_results(self) -> dict[str, Result]:
        """Return, by storage key, the newest finished result or else the newest failure."""
        results = self._load_sorted(self.root.glob("*/*/result.json"))
        return {result.storage_key: result for result in results if not result.has_missing_forecasts}

    def find_result(self, key: str, started: str | None = None) -> Result | None:
        """Return the result that a job with this key can reuse. See `select_reusable`."""
        return select_reusable(
            [result for result in self._load_attempts(key) if not result.has_missing_forecasts], started
        ).get(key)

    def _load_attempts(self, key: str) -> list[Result]:
        return self._load_sorted(self.root.glob(f"*/*-{key}-*/result.json"))

    def _load_sorted(self, paths: Iterable[Path]) -> list[Result]:
        """Open the results of these result.json paths: failures first, and then from the oldest to the newest."""
        results = []
        for path in paths:
            try:
                results.append(Result.open(path.parent))
            except FileNotFoundError:  # another command has just replaced it
                continue
            except BenchError as error:
                if path not in self.unreadable:
                    self.unreadable.add(path)
                    log.warning("Skipped a result: %s", error)
        return sorted(results, key=_get_sort_key)

    @contextmanager
    def claim_job(self, key: str, title: str, *, wait: bool = False) -> Iterator[Path]:
        """Lock a job, and yield its empty working directory.

        Raises:
            LockHeldError: Another command holds the lock, and `wait` is False.
        """
        directory = self.work_directory / key
        self.work_directory.mkdir(parents=True, exist_ok=True)
        with lock_path(f"{directory}.lock", blocking=wait):
            shutil.rmtree(directory, ignore_errors=True)
            try:
                directory.mkdir()
                (directory / "title.txt").write_text(title)
                yield directory.resolve()
            finally:
                shutil.rmtree(directory, ignore_errors=True)

    def iterate_unfinished(self) -> Iterator[tuple[str, Path, bool]]:
        """Yield the title and working directory of each unfinished job, and whether it is still running."""
        for path in sorted(self.work_directory.glob("*/title.txt")):
            try:
                with lock_path(f"{path.parent}.lock", blocking=False):
                    is_running = False
            except LockHeldError:
                is_running = True
            with suppress(FileNotFoundError):
                yield path.read_text(), path.parent, is_running

    def mark_current(self, used_results: Sequence[Result], stored_results: Iterable[Result]) -> None:
        """Mark `used_results` as current where their code or data was edited and then reverted."""
        current = select_current(stored_results, lambda result: result.variant)
        outdated_variants = {result.variant for result in used_results if result.is_ok and result not in current}
        for result in used_results:
            if result.variant in outdated_variants:
                write_atomically(result.directory / LAST_USED_FILE, get_timestamp().encode())

    def save(self, outcome: Outcome, working_directory: Path) -> Result:
        """Store an outcome, staged in the directory from `claim_job`. A failure never replaces a finished result."""
        new_result = outcome.result
        superseded = [
            result
            for result in self._load_attempts(new_result.key)
            if not result.is_ok or (new_result.is_ok and result.storage_key == new_result.storage_key)
        ]
        replaces = [result_id for result in superseded if result.is_ok for result_id in (*result.replaces, result.id)]
        file_hashes = {name: _hash_content(content) for name, content in outcome.files.items()}
        new_result = new_result.model_copy(
            update={
                "id": f"{new_result.key}-{secrets.token_hex(3)}",
                "finished": get_timestamp(),
                "replaces": replaces,
                "files": file_hashes,
            }
        )
        model_slug = re.sub(r"[^A-Za-z0-9_-]+", "_", new_result.model)[-40:].lstrip("_-")
        fold_name = new_result.year or new_result.split
        output_name = f"{new_result.problem_type}-{fold_name}-h{new_result.horizon}-s{new_result.seed}"
        name = f"{model_slug}-{output_name}-{new_result.id}"
        staging_directory = working_directory / "staged"
        files = outcome.files | {"result.json": new_result.model_dump_json(indent=1).encode()}
        for file_name, content in files.items():
            write_atomically(staging_directory / name / file_name, content)
        for result in superseded:
            _copy_user_files(result, staging_directory / name)
        directory = self.root / new_result.task / name
        directory.parent.mkdir(exist_ok=True)
        (staging_directory / name).rename(directory)
        for result in superseded:
            result.directory.rename(staging_directory / result.directory.name)
        return Result.open(directory)

    def clear_interrupted(self) -> None:
        """Delete the working directories of the jobs that are no longer running."""
        for title, directory, _ in self.iterate_unfinished():
            with suppress(LockHeldError), self.claim_job(directory.name, title):
                pass


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _copy_user_files(replaced: Result, destination: Path) -> None:
    """Copy the files that a user added to a result's directory, or edited there, to the result that replaces it."""
    for path in replaced.directory.rglob("*"):
        name = path.relative_to(replaced.directory).as_posix()
        if name in ("result.json", "forecasts.parquet", NO_TEST_MARKER, LAST_USED_FILE) or path.is_dir(
            follow_symlinks=False
        ):
            continue
        destination_path = destination / name
        if replaced.files is None:  # earlier formats do not list their files
            is_generated = destination_path.exists()
        else:
            is_generated = name in replaced.files and replaced.files[name] == _hash_content(path.read_bytes())
        if not is_generated:
            while os.path.lexists(destination_path):
                destination_path = destination_path.with_stem(f"{destination_path.stem}-edited")
            destination_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, destination_path, follow_symlinks=False)
