"""Running a stored result again from its provenance."""

import io
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.data.loading import DEMO
from bench.execution.environment import get_core_count, get_memory_limit
from bench.execution.job import Job, describe_data
from bench.execution.process import Limits
from bench.execution.supervise import attempt_job
from bench.execution.work import run_ensemble_job
from bench.models.presets import NOTEBOOK_FILE
from bench.plugins.dependencies import are_unchanged
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.storage.forecast_table import QUANTILE_COLUMNS
from bench.storage.result import SOURCE_DIRECTORY, Outcome, Result
from bench.storage.store import Store


def find_result(store: Store, name: str) -> Result:
    """Return the one result whose directory path, directory name or key prefix is `name`."""
    if (Path(name) / "result.json").is_file():
        return Result.open(Path(name))
    matches = [
        result
        for result in store.load_results().values()
        if name == result.directory.name or result.key.startswith(name)
    ]
    if len(matches) != 1:
        raise BenchError(
            f"'{name}' matches {len(matches)} results. Give the path of one directory under {store.root}/TASK/."
        )
    return matches[0]


def reproduce_result(result: Result, data: str | Path | None = None) -> dict[str, Any]:
    """Run a result's job again, and return how the forecasts and the provenance differ. Nothing is stored.

    Args:
        result: A finished result that is not a submission.
        data: The path of the data, if it has moved.
    """
    if not result.is_ok or not result.verified:
        raise BenchError(
            f"{result.directory} is a {'submission' if result.is_ok else 'failure'}, which cannot be reproduced."
        )
    return _compare_outcome(result, _repeat_job(result, data))


def reproduce_results(results: Iterable[Result], data: str | Path | None) -> Iterator[dict[str, Any]]:
    """Yield the comparison of each result, with its `path`. A job runs once for all of its results.

    A result that cannot be run again has an `error`, and does not stop the others.
    """
    results_by_job = defaultdict(list)
    for result in results:
        results_by_job[compute_digest([result.job.model_dump(mode="json"), result.dependencies])].append(result)
    for job_results in results_by_job.values():
        first_result = job_results[0]
        try:
            outcomes = _repeat_job(first_result, None if first_result.job.member_keys else data)
            comparisons = [_compare_outcome(result, outcomes) | {"error": None} for result in job_results]
        except BenchError as error:
            comparisons = [{"identical": False, "error": str(error)}] * len(job_results)
        for result, comparison in zip(job_results, comparisons, strict=True):
            yield result.identity | comparison | {"path": str(result.directory)}


def _repeat_job(result: Result, data: str | Path | None) -> list[Outcome]:
    if result.job.member_keys:
        return _rebuild_ensemble(result, data)
    with tempfile.TemporaryDirectory() as directory:
        return _refit_model(result, data, Path(directory))


def _compare_outcome(result: Result, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    outcome = outcomes[Job.from_record(result.job).outputs.index((result.problem_type, result.horizon))]
    repeated = outcome.result
    if not repeated.is_ok:
        raise BenchError(f"Running {result.directory.name} again failed: {repeated.error}{_get_failure_hint(result)}")
    before = _describe_provenance(result)
    after = _describe_provenance(repeated)
    old_rows = _strip_leading_zeros(result.read_forecasts())
    new_rows = _strip_leading_zeros(pl.read_parquet(io.BytesIO(outcome.files["forecasts.parquet"])))
    new_rows = new_rows.drop(set(QUANTILE_COLUMNS) - set(old_rows.columns), strict=False)  # formats 1 and 2 have none
    has_same_samples = old_rows.select("region", "issued").equals(new_rows.select("region", "issued"))
    return {
        "task": result.task,
        "label": repeated.label,
        "model": result.model,
        "blend": bool(result.job.member_keys),
        "identical": old_rows.equals(new_rows),
        "largest_difference": (old_rows["forecast"] - new_rows["forecast"]).abs().max() if has_same_samples else None,
        "mae": [attempt.metrics["mae" if result.shows_test else "val_mae"] for attempt in (result, repeated)],
        "scored_on": "test" if result.shows_test else "validation",
        "clock_cut": result.fit.clock_cut or repeated.fit.clock_cut,
        "differences": {
            name: [before.get(name), value] for name, value in after.items() if before.get(name, value) != value
        },
    }


def _describe_provenance(result: Result) -> dict[str, Any]:
    return {"data": result.data.fingerprint, "code": result.job.code, **result.dependencies, **result.environment}


def _strip_leading_zeros(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with region identifiers as formats 1 and 2 stored them, so that all formats compare equal."""
    return rows.with_columns(pl.col("region").str.strip_chars_start("0"))


def _get_failure_hint(result: Result) -> str:
    if NOTEBOOK_FILE not in str(result.job.preset.model):
        return ""
    return " (A result stores a class's source, but not the variables that it read. Put the model in a file.)"


def _rebuild_ensemble(result: Result, data: str | Path | None) -> list[Outcome]:
    if data:
        raise BenchError("An ensemble is rebuilt from its stored members. Omit --data, or reproduce the members.")
    store = Store(result.directory.resolve().parents[1])
    results_by_id = {member.id: member for member in store.load_results().values()}
    members = [
        results_by_id.get(member_id) or store.find_result(key)
        for member_id, key in zip(result.fit.made_from, result.job.member_keys, strict=True)
    ]
    return run_ensemble_job(Job.from_record(result.job), members)


def _refit_model(result: Result, data: str | Path | None, directory: Path) -> list[Outcome]:
    """Refit from the result's stored source, unless the original files of a user's model are unchanged."""
    job = Job.from_record(result.job)
    stored_source = result.directory / SOURCE_DIRECTORY
    if not data and job.data.location != DEMO and not Path(job.data.location).exists():
        raise BenchError(f"The data is no longer at {job.data.location}. Pass its new path with --data.")
    fold = make_fold(Dataset.load(job.task, data or job.data.location, job.data.states), job.split, job.seed, job.year)
    preset = job.preset
    sources = {name: state for name, state in result.dependencies.items() if name.endswith(".py")}
    has_unchanged_sources = sources and are_unchanged(sources) and NOTEBOOK_FILE not in str(preset.model)
    if stored_source.exists() and not has_unchanged_sources:
        shutil.copytree(stored_source, directory / SOURCE_DIRECTORY)  # or Python would write its caches into the result
        preset = preset.model_copy(update={"stored": str(directory / SOURCE_DIRECTORY)})
    job = job.model_copy(update={"data": describe_data(fold), "preset": preset, "code": ""})
    limits = Limits(min(result.fit.threads, get_core_count()), get_memory_limit())
    return attempt_job(job, directory, limits, lambda: False)
