"""Synchronising MLflow with the results directory. MLflow is imported only when a result may be missing from it."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.core.locks import lock_path
from bench.storage.mlflow_database import is_database_corrupt, rename_corrupt_database
from bench.storage.mlflow_environment import (
    DATABASE,
    get_configured_experiment,
    get_mlflow_variables,
    get_tracking_uri,
    uses_default_store,
)
from bench.storage.result import Result
from bench.storage.store import Store

if TYPE_CHECKING:
    from bench.storage.mlflow_runs import MlflowRunWriter

log = logging.getLogger(__name__)


class Tracker:
    """Logs a store's results to MLflow. An empty file, the sync marker, records each result that was logged."""

    def __init__(self, store: Store):
        self._uses_default_store = uses_default_store()
        self._has_failed = False
        self._is_store_checked = False
        location = str(Path(DATABASE).resolve()) if self._uses_default_store else get_tracking_uri()
        digest = compute_digest([location, get_configured_experiment()])
        self._marker_directory = store.root / ".tracked" / (f"own-{digest}" if self._uses_default_store else digest)

    def warm_up(self) -> None:
        """Import MLflow and create its database. That takes seconds, which can overlap with the first fit."""
        self._remove_stale_markers()
        with suppress(BenchError), self._open_writer(()):
            pass

    def try_sync(self, results: Sequence[Result]) -> None:
        """Log the unmarked results. After one failure this does nothing, so an unreachable server delays no fit."""
        if not self._has_failed:
            try:
                self.sync(self._select_unmarked(results))
            except BenchError:
                self._has_failed = True

    def sync_or_warn(self, results: Sequence[Result]) -> None:
        """Log the unmarked results, and report a failure as a warning."""
        try:
            self.sync(self._select_unmarked(results))
        except BenchError as error:
            log.warning("%s", error)

    def sync(self, results: Sequence[Result]) -> int:
        """Log the finished results that MLflow lacks, and return their count. Raises BenchError on a failure."""
        results = [result for result in results if result.is_ok]
        if not results:
            return 0
        logged_count = 0
        with self._open_writer(results) as writer:
            for result in results:
                # Read first: a directory that another command has just replaced has no no-test.txt either.
                include_test = result.shows_test
                if result.directory.exists() and writer.write_result(result, include_test=include_test):
                    logged_count += 1
                self._get_marker_path(result, include_test=include_test).touch()
        return logged_count

    def sync_study(self, experiment: str, study_id: str, name: str, trials: Sequence[Mapping[str, Any]]) -> None:
        """Log the trials that MLflow lacks, nested under the study's run. After one failure this does nothing."""
        if self._has_failed:
            return
        try:
            with self._open_writer((), remedy="The trials are stored: repeat the command later.") as writer:
                writer.write_study(experiment, study_id, name, trials)
        except BenchError as error:
            self._has_failed = True
            log.warning("%s", error)

    def _remove_stale_markers(self) -> None:
        if self._uses_default_store and not Path(DATABASE).exists():
            shutil.rmtree(self._marker_directory, ignore_errors=True)

    def _select_unmarked(self, results: Sequence[Result]) -> list[Result]:
        self._remove_stale_markers()
        return [
            result for result in results if not self._get_marker_path(result, include_test=result.shows_test).exists()
        ]

    def _get_marker_path(self, result: Result, *, include_test: bool) -> Path:
        name_suffix = f"-{compute_digest(result.custom_name)}" if result.custom_name else ""
        return self._marker_directory / f"{result.id}{name_suffix}{'' if include_test else '-no-test'}"

    def _check_default_store(self) -> None:
        for directory in self._marker_directory.parent.glob("own-*"):
            if directory != self._marker_directory:  # of an earlier path, to which the project may move back
                shutil.rmtree(directory)
        if Path(DATABASE).exists() and is_database_corrupt():
            backup_name = rename_corrupt_database()
            log.warning("%s was damaged, and was renamed to %s. `bench sync` rebuilds it.", DATABASE, backup_name)
        self._remove_stale_markers()
        self._is_store_checked = True

    @contextmanager
    def _open_writer(
        self, results: Sequence[Result], remedy: str = "The results are stored: run `bench sync` later."
    ) -> Iterator[MlflowRunWriter]:
        os.environ.update(get_mlflow_variables())
        try:
            from bench.storage.mlflow_runs import MlflowRunWriter

            self._marker_directory.parent.mkdir(parents=True, exist_ok=True)
            with lock_path(self._marker_directory.parent / "lock"):  # two first uses would race on the schema
                if self._uses_default_store and not self._is_store_checked:
                    self._check_default_store()
                self._marker_directory.mkdir(exist_ok=True)
                yield MlflowRunWriter(get_tracking_uri(), results)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0][:160]
            raise BenchError(f"Logging to MLflow failed ({cause}). {remedy}") from None
