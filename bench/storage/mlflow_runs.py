"""One MLflow run per result. Every step is idempotent, so a killed command leaves no duplicate."""

import csv
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Experiment, Metric, Param, Run

from bench.core.catalog import flatten_config
from bench.core.files import list_files
from bench.core.labels import add_provenance, get_f1_variant
from bench.core.text import unescape_formula
from bench.storage.mlflow_database import create_database, relocate_artifact_uris
from bench.storage.mlflow_environment import DATABASE, get_configured_experiment, uses_default_store
from bench.storage.result import CURVES_FILE, LAST_USED_FILE, NAME_FILE, NO_TEST_MARKER, Result

EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
TEST_FILES = ("result.json", "forecasts.parquet", "metric_sums.npz", "confusion.csv")  # these reveal test metrics
RUN_STATUS_BY_TRIAL_STATUS = {"ok": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
NON_TEST_PREFIXES = ("val_", "tune_", "fit_")  # of the names of all other metrics


class MlflowRunWriter:
    """Creates and completes the runs of `results` in the tracking store at `uri`."""

    def __init__(self, uri: str, results: Sequence[Result]):
        self._uses_default_store = uses_default_store()
        if self._uses_default_store and not Path(DATABASE).exists():
            create_database()
        self._client = MlflowClient(uri)
        if self._uses_default_store:
            relocate_artifact_uris()
        self._experiment_ids: dict[str, str] = {}  # by name
        self._runs: dict[str, Run] = {}  # by the id of their result
        self._run_filter = f"tags.bench_key = '{results[0].key}'" if len(results) == 1 else ""

    def write_result(self, result: Result, *, include_test: bool) -> bool:
        """Log what a result's run lacks, and delete the runs that it replaces. Return True if anything was logged."""
        experiment_id = self._get_experiment_id(result)
        run = self._runs.get(result.id)
        was_logged = True
        if run is None or not _is_complete(run, include_test=include_test):
            self._log_run(result, experiment_id, run, include_test=include_test)
        elif self._uses_default_store and _has_missing_artifacts(run, result, include_test=include_test):
            self._log_artifacts(run.info.run_id, result, include_test=include_test)
        else:
            was_logged = False
        if run and result.custom_name and run.info.run_name != _format_run_name(result):
            self._client.update_run(run.info.run_id, name=_format_run_name(result))
        for replaced_id in result.replaces:
            if replaced_run := self._runs.pop(replaced_id, None):
                self._client.delete_run(replaced_run.info.run_id)
        return was_logged

    def write_study(self, experiment: str, study_id: str, name: str, trials: Sequence[Mapping[str, Any]]) -> None:
        """Log the rows of `bench.tune` that have no run yet, as children of one run for the study."""
        client = self._client
        experiment_id = self._open_experiment(get_configured_experiment() or experiment)
        runs = self._search_runs(experiment_id, f"tags.bench_study = '{study_id}'")
        runs_by_trial = {run.data.tags.get("bench_trial"): run for run in runs}
        tags = {"bench_study": study_id, "mlflow.source.name": "bench"}
        parent = runs_by_trial.get(None) or client.create_run(experiment_id, tags=tags, run_name=f"tune {name}")
        for trial in trials:
            run = runs_by_trial.get(str(trial["trial"]))
            if run and run.info.end_time:
                continue
            trial_tags = tags | {"bench_trial": str(trial["trial"]), "mlflow.parentRunId": parent.info.run_id}
            run = run or client.create_run(experiment_id, tags=trial_tags, run_name=f"trial {trial['trial']}")
            run_id = run.info.run_id
            client.log_batch(
                run_id, params=[Param(_sanitize_key(key), str(value)) for key, value in trial["settings"].items()]
            )
            if trial["score"] is not None:
                client.log_metric(run_id, f"trial_{trial['metric']}", trial["score"])
            client.set_terminated(run_id, RUN_STATUS_BY_TRIAL_STATUS[trial["status"]])
        client.set_terminated(parent.info.run_id)

    def _get_experiment_id(self, result: Result) -> str:
        """Return the id of a result's experiment. The first call for an experiment also loads its runs."""
        name = get_configured_experiment() or _format_experiment_name(result)
        if name not in self._experiment_ids:
            experiment_id = self._open_experiment(name)
            self._experiment_ids[name] = experiment_id
            for run in self._search_runs(experiment_id, self._run_filter):
                self._runs[run.data.tags.get("bench_id", "")] = run
        return self._experiment_ids[name]

    def _open_experiment(self, name: str) -> str:
        """Return the id of the experiment `name`, after creating or restoring it if necessary."""
        client = self._client
        existing = client.get_experiment_by_name(name)
        experiment_id: str = (
            existing.experiment_id if existing else client.create_experiment(name, tags=EXPERIMENT_TAGS)
        )
        # An experiment that the user created keeps its artifact location.
        if self._uses_default_store and (not existing or _has_experiment_tags(existing)):
            relocate_artifact_uris(experiment_id)
        if existing and existing.lifecycle_stage != "active":
            # A deleted experiment keeps its name reserved. Restoring it also restores all of its deleted runs.
            client.restore_experiment(experiment_id)
            for run in list(self._search_runs(experiment_id, "")):
                client.delete_run(run.info.run_id)
        return experiment_id

    def _search_runs(self, experiment_id: str, run_filter: str) -> Iterator[Run]:
        page_token = None
        while True:
            page = self._client.search_runs([experiment_id], run_filter, page_token=page_token)
            yield from page
            page_token = page.token
            if not page_token:
                return

    def _log_run(self, result: Result, experiment_id: str, run: Run | None, *, include_test: bool) -> None:
        """Complete `run`, or a new run if it is None."""
        client = self._client
        end_ms = int(datetime.fromisoformat(result.finished).timestamp() * 1000)
        if run is None:
            start_ms = end_ms - int((result.fit.seconds or 0) * 1000)
            tags = {"bench_key": result.key, "bench_id": result.id, "bench_test": "hidden"}
            tags |= {"mlflow.source.name": "bench", "mlflow.source.type": "LOCAL"}
            run = client.create_run(experiment_id, start_ms, tags, _format_run_name(result))
        run_id = run.info.run_id
        client.log_batch(run_id, _make_metrics(result, end_ms, include_test=include_test), _make_parameters(result))
        client.log_inputs(run_id, [_make_dataset_input(result)])
        self._log_artifacts(run_id, result, include_test=include_test)
        if include_test:
            client.set_tag(run_id, "bench_test", "shown")
        client.set_terminated(run_id, "FINISHED", end_ms)

    def _log_artifacts(self, run_id: str, result: Result, *, include_test: bool) -> None:
        for path in _list_artifacts(result, include_test=include_test):
            self._client.log_artifact(run_id, str(result.directory / path), "/".join(path.parent.parts) or None)


def list_experiments(uri: str) -> dict[str, str]:
    """Return the names of the experiments that results are logged to, by id."""
    return {
        experiment.experiment_id: experiment.name
        for experiment in MlflowClient(uri).search_experiments()
        if _has_experiment_tags(experiment) or experiment.name == get_configured_experiment()
    }


def _has_experiment_tags(experiment: Experiment) -> bool:
    return bool(experiment.tags.items() >= EXPERIMENT_TAGS.items())


def _is_complete(run: Run, *, include_test: bool) -> bool:
    lacks_test_metrics = include_test and run.data.tags.get("bench_test") != "shown"
    return run.info.status == "FINISHED" and not lacks_test_metrics


def _format_experiment_name(result: Result) -> str:
    task_name = f"{result.task} backtest" if result.year else result.task
    return " ".join([add_provenance(task_name, result.data.label), *result.data.states, result.data.fingerprint[:8]])


def _format_run_name(result: Result) -> str:
    words = [result.entry_name, f"h{result.horizon}", result.problem_type, str(result.year or result.split)]
    if result.seed:
        words.append(f"seed {result.seed}")
    if result.label:
        words.append(f"({result.label})")
    return " ".join(words)[:250]


def _sanitize_key(name: str) -> str:
    """Return `name` with the characters and the length that MLflow accepts in a key."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:240] or "_"


def _make_metrics(result: Result, timestamp_ms: int, *, include_test: bool) -> list[Metric]:
    """Return a result's metrics at step = horizon, and its training curves at their own steps."""
    metric_values = result.metrics | {"fit_seconds": result.fit.seconds}
    metrics = [
        Metric(name, value, timestamp_ms, result.horizon)
        for name, value in metric_values.items()
        if value is not None and (include_test or name.startswith(NON_TEST_PREFIXES))
    ]
    for name, step, value in _read_curves(result):
        metrics.append(Metric(f"curve_{name}" if name in metric_values else name, value, timestamp_ms, step))
    return metrics


def _read_curves(result: Result) -> list[tuple[str, int, float]]:
    path = result.directory / CURVES_FILE
    rows = list(csv.DictReader(path.read_text().splitlines(keepends=True))) if path.exists() else []
    points = [(_sanitize_key(unescape_formula(row["name"])), int(row["step"]), float(row["value"])) for row in rows]
    return [(name, step, value) for name, step, value in points if math.isfinite(value)]


def _make_parameters(result: Result) -> list[Param]:
    task = result.job.task
    preset = result.job.preset
    nested = {
        "scaling": task.scaling.model_dump(),
        "settings": preset.settings,
        "fit": result.notes | result.fit.model_dump(exclude={"seconds", "forecast_seconds"}),
    }
    values: dict[str, Any] = {
        **result.model_dump(
            include={"task", "model", "problem_type", "split", "horizon", "seed", "tuned_on", "verified"}
        ),
        **({"year": result.year} if result.year else {}),
        "data": result.label or "real",
        "fingerprint": result.data.fingerprint,
        "budget": preset.budget,
        "correction": preset.correction,
        "f1_kind": get_f1_variant(result.problem_type),
        "sampling": task.sampling,
        **flatten_config(nested),
    }
    # A dictionary first, because two names can give the same key.
    text_by_key = {_sanitize_key(name): str(value)[:500] for name, value in values.items()}
    return [Param(key, text) for key, text in text_by_key.items()]


def _make_dataset_input(result: Result) -> DatasetInput:
    data = result.data
    name = add_provenance(result.task, result.label)
    source = json.dumps({"uri": data.location})
    return DatasetInput(Dataset(name, data.fingerprint, "local", source, profile=json.dumps(data.samples)), [])


def _list_artifacts(result: Result, *, include_test: bool) -> list[Path]:
    """Return the files to log, relative to the result's directory."""
    excluded = {LAST_USED_FILE, NAME_FILE, NO_TEST_MARKER}
    if not include_test:
        excluded.update(TEST_FILES)
    paths = [path.relative_to(result.directory) for path in list_files(result.directory)]
    if result.files is not None:  # files that a user added are not published
        paths = [path for path in paths if str(path) in ("result.json", *result.files)]
    return [path for path in paths if str(path) not in excluded]


def _has_missing_artifacts(run: Run, result: Result, *, include_test: bool) -> bool:
    artifact_directory = Path("mlruns", run.info.experiment_id, run.info.run_id, "artifacts")
    for path in _list_artifacts(result, include_test=include_test):
        artifact = artifact_directory / path
        if not artifact.is_file() or artifact.stat().st_size != (result.directory / path).stat().st_size:
            return True
    return False
